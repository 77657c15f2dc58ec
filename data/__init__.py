"""Data sets, splits, checks, records and the feature cache."""
