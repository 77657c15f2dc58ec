"""Stages, with declared inputs, output and settings. They know no runner."""
