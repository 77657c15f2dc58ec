"""Phrases about classes, places and sizes: a semantic parse, then probabilistic execution over the boxes."""
