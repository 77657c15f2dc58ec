"""Checks the Keras SigLIP against the PyTorch model in `transformers`, on a drawn clock and any photos given.

PyTorch is no dependency, so the two halves run in different environments, both from the repository's root:

    TORCH_VENV/bin/python -m benchmarks.siglip_reference record /tmp/siglip.npz [PHOTO...]
    .venv/bin/python -m benchmarks.siglip_reference compare /tmp/siglip.npz

The first needs torch, transformers, sentencepiece, protobuf and pillow, and prints the numbers that the tests pin.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from tests.models.drawn_clock import drawn_clock

REPOSITORY = "google/siglip-base-patch16-224"
TOLERANCE = 1e-3
TEXTS = [
    *("a clock", "The man's HAT, on the left!", "the kangaroo on the left", "okapi", "2nd zebra", "woman in blue"),
    *(
        "red panda",
        "boy holding skateboard",
        "the big brown otter",
        "bottom part of luggage",
        "zebra second from right",
    ),
    "a very long phrase " * 20,
]


def record(path: Path, photos: list[Path]) -> None:
    import torch
    from transformers import SiglipModel, SiglipTokenizer

    model, tokenizer = SiglipModel.from_pretrained(REPOSITORY).eval(), SiglipTokenizer.from_pretrained(REPOSITORY)
    pictures = [Image.fromarray(np.asarray(drawn_clock())), *(Image.open(photo).convert("RGB") for photo in photos)]
    squares = np.stack([picture.resize((224, 224), Image.Resampling.BICUBIC) for picture in pictures])
    ids = tokenizer(TEXTS, padding="max_length", truncation=True, return_tensors="pt")["input_ids"]
    with torch.no_grad():
        result = model(input_ids=ids, pixel_values=torch.tensor(squares / 127.5 - 1).float().permute(0, 3, 1, 2))
    seen, read = result.image_embeds.numpy(), result.text_embeds.numpy()
    np.savez(path, *map(np.asarray, pictures), squares=squares, ids=ids.numpy(), seen=seen, read=read)
    for name, values in {"ids": ids[:3, :10], "seen": seen[0, :4], "read": read[:3, :4]}.items():
        print(name, np.round(np.asarray(values, float), 5).tolist())


def compare(path: Path) -> bool:
    import deixis  # noqa: F401, I001  Configures TensorFlow.
    import tensorflow as tf

    from deixis.preprocessing.cropping import whole_box
    from deixis.models.encoders.settings import ImageTextSettings
    from deixis.models.encoders.image_text import WHOLE, ImageTextEncoder

    theirs, exact = np.load(path), ImageTextEncoder(ImageTextSettings(exact_text=True))
    read = exact.embed_texts(tf.constant(TEXTS)).numpy()
    same_ids = np.array_equal(exact.layers[0].token_ids(tf.constant(TEXTS))[0], theirs["ids"])
    seen = np.concatenate([exact.pool(patches, WHOLE) for patches in exact.encode(theirs["squares"].astype("float32"))])
    gaps = {"photo": np.abs(seen - theirs["seen"]).max(), "text": np.abs(read - theirs["read"]).max()}
    print(f"Same token ids: {same_ids}. Largest gaps: {', '.join(f'{k} {v:.1e}' for k, v in gaps.items())}.")

    photos = [theirs[f"arr_{index}"] for index in range(len(seen))]
    resized = np.concatenate([exact.pool(exact.patches(photo, whole_box(photo)[0]), WHOLE) for photo in photos])
    estimated = ImageTextEncoder(ImageTextSettings()).embed_texts(tf.constant(TEXTS)).numpy()
    for name, ours, key in (("our own resizing", resized, "seen"), ("estimated padding", estimated, "read")):
        print(f"Least cosine with {name}: {np.sum(ours * theirs[key], axis=1).min():.4f}")
    return same_ids and max(gaps.values()) < TOLERANCE


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["record", "compare"])
    parser.add_argument("file", type=Path)
    parser.add_argument("photos", nargs="*", type=Path)
    arguments = parser.parse_args()
    if arguments.step == "record":
        record(arguments.file, arguments.photos)
    else:
        sys.exit(not compare(arguments.file))
