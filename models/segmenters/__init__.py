"""Networks that turn a box into a mask."""
