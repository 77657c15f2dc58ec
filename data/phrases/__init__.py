"""Phrases that follow from a photo's true boxes."""
