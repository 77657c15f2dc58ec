"""A detector for the user's own classes: a small dense head and a region classifier on frozen DINOv2 features."""
