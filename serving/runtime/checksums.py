"""The checksum in TensorFlow's records and checkpoints."""

import google_crc32c
import numpy as np


def masked_crc32c(data: bytes | np.ndarray) -> int:
    crc = google_crc32c.value(data)
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF
