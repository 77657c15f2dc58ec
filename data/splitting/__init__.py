"""Dividing photos among `train`, `val` and `test` without leaks."""
