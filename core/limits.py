"""The largest input that is accepted, by the readers and by the exported graph alike."""

MAX_PHOTO_BYTES = 128 * 2**20
MAX_PHOTO_PIXELS = 120_000_000
PHRASES_A_BOX = 6
MAX_NOUN_BYTES = 200
MAX_PHRASE_BYTES = 1_000
MAX_PHRASES = 256
MAX_BOXES = 256
MAX_FRAMES = 64
MAX_CLIP_SECONDS = 3_600

FRAMES_PER_CLIP = 16
"""How many evenly spaced frames stand for a clip."""

MAX_WORKBOOK_BYTES = 2**30
MAX_ZIP_BYTES = 64 * 2**30
MAX_ZIP_FILES = 1_000_000
MAX_ZIP_GROWTH = 50
"""How many times its own size a zip may unpack to. Photos hardly shrink, and annotations about tenfold."""

JPEG_READ_AHEAD = 8
"""The bytes past its last pixel that libjpeg reads. With them added, a JPEG that lacks only its end marker decodes."""

SENSOR_BITS = (8, 10, 12, 14, 16)
"""How many bits of a 16-bit file may be in use."""
HOT_PIXEL_SHARE = 1e-4
"""The share of a photo's values that may be over its sensor's range, and are clipped."""
