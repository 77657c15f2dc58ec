"""A module for each outside format of annotations."""
