"""Whole sentences: a phrase's program, run on boxes for its nouns and colours, and fused with the learnt listeners."""
