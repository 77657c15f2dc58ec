"""A data set under review: opening it, keeping what a person changes, exporting it and training on it."""
