"""The demo: a drawn data set, taken through the real stages."""
