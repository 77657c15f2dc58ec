"""A picture that DETR recognises, drawn with arithmetic alone so that it is the same everywhere."""

import numpy as np

CLOCK_BOX = (130, 40, 140, 140)


def drawn_clock():
    """RGB uint8 [240,330,3]: a wall clock, off centre."""
    rows, columns = np.mgrid[:240, :330]
    x, y = columns - 200, rows - 110
    picture = np.stack([200 - rows // 6, 180 - rows // 8, 140 + columns // 11], axis=-1)
    picture[x**2 + y**2 < 70**2] = (60, 35, 20)
    picture[x**2 + y**2 < 62**2] = (248, 246, 238)
    marks = [(hour, 47, 57) for hour in range(12)]
    for hour, start, end in [*marks, (10.2, -5, 30), (1.9, -5, 44)]:
        angle = hour * np.pi / 6
        along, across = x * np.sin(angle) - y * np.cos(angle), x * np.cos(angle) + y * np.sin(angle)
        picture[(along > start - 0.1) & (along < end + 0.1) & (abs(across) < 1.9)] = 15
    return picture.astype(np.uint8)
