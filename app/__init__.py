"""Describe, locate and caption particular things in photos."""
