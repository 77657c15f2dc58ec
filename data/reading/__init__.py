"""From the paths that a user names to a checked data set. The formats themselves are in `formats`."""
