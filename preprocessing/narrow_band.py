"""What NumPy and the graph share of the rule that stretches a 16-bit photo whose levels lie in a narrow band."""

from typing import Any

NARROW_SHARE = 0.25
"""Levels that span less of the full scale are stretched.

Full scale grows two bits at a time, so a photo of over 8 bits that reaches from black always spans more.
"""


def block_corners(levels: Any) -> list[Any]:
    """An array or tensor [H, W, ...], to the four pixels of its blocks of 2 by 2, each [H // 2, W // 2, ...]."""
    halves = slice(0, -1, 2), slice(1, None, 2)
    return [levels[rows, columns] for rows in halves for columns in halves]
