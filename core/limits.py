"""The largest input that is accepted, by the readers and by the exported graph alike."""

MAX_PHOTO_BYTES = 128 * 2**20
"""A photo's file."""
MAX_PHOTO_PIXELS = 120_000_000
"""A photo's pixels, checked before it is decoded."""
PHRASES_A_BOX = 6
"""Phrases that are written for one box."""
MAX_NOUN_BYTES = 200
"""A box's noun, in bytes of UTF-8."""
MAX_PHRASE_BYTES = 1_000
"""A phrase, in bytes of UTF-8."""
MAX_WORDS = 64
"""Words of a phrase that are read."""
MAX_PHRASES = 256
"""Phrases in a query."""
MAX_BOXES = 2_000
"""Boxes in a photo, given or found."""
MAX_SPEAKER_BOXES = 256
"""Boxes in a photo that a speaker or listener trains on, or that a speaker describes among.

They compare every pair of boxes for every phrase.
"""
MAX_FRAMES = 64
"""Frames of a clip in a request."""
MAX_CLIP_SECONDS = 3_600
"""A clip, in seconds."""

FRAMES_PER_CLIP = 16
"""How many evenly spaced frames stand for a clip."""

MAX_WORKBOOK_BYTES = 2**30
"""An .xlsx file, once unpacked."""
MAX_ZIP_BYTES = 64 * 2**30
"""A zip, once unpacked."""
MAX_ZIP_FILES = 1_000_000
"""Files in a zip."""
MAX_ZIP_GROWTH = 50
"""How many times its own size a zip may unpack to, past 256 MiB.

Photos hardly shrink, and annotations about tenfold.
"""

JPEG_READ_AHEAD = 8
"""The bytes past its last pixel that libjpeg reads. With them added, a JPEG that lacks only its end marker decodes."""

SENSOR_BITS = (8, 10, 12, 14, 16)
"""How many bits of a 16-bit file may be in use."""
HOT_PIXEL_SHARE = 1e-4
"""The share of a photo's values that may be over its sensor's range, and are clipped."""
