"""The training loop that all models share, on one device or several."""
