"""Trains the colour network that comes with the package: `python deploy/train_colours.py ../shared/data`.

It learns from colours that people said of boxes, from those boxes dyed in other colours, and from drawn figures.
"""

import argparse
import csv
import io
import json
import pickle
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from matplotlib.colors import XKCD_COLORS, rgb_to_hsv, to_rgb
from PIL import Image, ImageDraw

from deixis.models.refexp.grounding.colours import MARGIN, PARTS, SHIPPED_COLOURS, SIDE, ColourNetwork, colour_crops
from deixis.models.refexp.language.english import COLOUR_WORDS, COLOURS
from deixis.models.weights import save_weights
from deixis.preprocessing.cropping import PHOTO, whole_box

NAMES = list(COLOURS)
BATCH = {"said": 20, "dyed": 12, "drawn": 32}
"""How many examples of each source a step has."""
JITTERS, DRAWINGS = 6, 12_000
CANVAS = 96
"""The side of a drawing, in pixels."""
UNSAID_WEIGHT = 0.5
"""A colour that nobody said may still be true, so it counts for less than one that is known to be false."""

COLOUR = rf"(?:{'|'.join(COLOUR_WORDS)})\b"
COLOUR_RUN = re.compile(rf"\b{COLOUR}(?: (?:and )?{COLOUR})*")
LANDMARK = re.compile(
    r"\b(next|behind|by|near|beside|of|holding|under|above|below|opposite|touching|between|over|from|to|at|not|no|on|is|are)\b"
)
WORN = (
    r"$|(in|on|with|at|next|behind|left|right|standing|sitting|t|tee|t?shirt|jacket|coat|dress"
    r"|suit|sweater|hoodie|top|tank|jersey|uniform|clothes|clothing|outfit|sweatshirt|vest|wetsuit|blazer|blouse)\b",
    r"(hat|cap|helmet|hair|haired|beanie|bandana)\b",
    r"(pants|shorts|jeans|skirt|trousers)\b",
)
"""What follows a colour that is said of each of a person's `PARTS`."""

Said = dict[tuple[Path, tuple[float, ...]], np.ndarray]
"""For a photo and an xywh box, how many phrases said each colour of each part: [3, 11]."""


class Examples(NamedTuple):
    crops: np.ndarray
    scenes: np.ndarray
    extents: np.ndarray
    targets: np.ndarray
    """[N, 3, 11]: the chance that each colour is true."""
    weights: np.ndarray


def colours_said(phrase: str, is_person: bool) -> np.ndarray:
    """[3, 11]: the colours that a phrase gives its subject, and not a landmark or a detail."""
    said, phrase = np.zeros((len(PARTS), len(NAMES)), bool), " ".join(re.findall("[a-z]+", phrase.lower()))
    for run in COLOUR_RUN.finditer(phrase):
        before, after = re.sub(r"on (the )?(left|right)", "", phrase[: run.start()]), phrase[run.end() + 1 :]
        if LANDMARK.search(before) or (not is_person and re.search(r"\b(with|w|in|wearing|has)\b", before)):
            break
        colours = [COLOUR_WORDS[word] for word in run[0].split() if word != "and"]
        after = re.sub(r"^(striped|plaid|baseball|ski|polo|long sleeved?) ", "", after)
        for part, follower in enumerate(WORN if is_person else [""]):
            said[part, colours] |= bool(re.match(follower, after))
        if not is_person:
            break
    return said


def refcoco_phrases(data: Path, splits: Sequence[str]) -> Iterator[tuple[Path, Any, str, bool]]:
    """Each phrase with its photo, its box, and whether that is a person."""
    coco = json.loads((data / "refexp/refcoco/instances.json").read_text())
    files, boxes = (
        {row["id"]: row[key] for row in coco[rows]} for rows, key in (("images", "file_name"), ("annotations", "bbox"))
    )
    for name in ("refcoco", "refcoco+"):
        for ref in pickle.loads((data / "refexp" / name / "refs(unc).p").read_bytes(), encoding="latin1"):
            photo = data / "refexp/images/train2014" / files[ref["image_id"]]
            for sentence in ref["sentences"] if ref["split"] in splits else ():
                yield photo, boxes[ref["ann_id"]], sentence["sent"], ref["category_id"] == 1


def room_phrases(data: Path) -> Iterator[tuple[Path, Any, str, bool]]:
    with (data / "domains/rooms/rooms.csv").open() as table:
        for row in csv.DictReader(table):
            if row["split"] == "train":
                box = [float(row[key]) for key in ("x", "y", "width", "height")]
                yield data / "domains/rooms" / row["image"], box, row["text"], row["category"] == "person"


def caption_phrases(data: Path) -> Iterator[tuple[Path, Any, str, bool]]:
    """Parts of captions, such as "red city bus", where one box of the class is over twice as large as any other."""
    coco = json.loads((data / "captions/instances_train.json").read_text())
    files = {row["id"]: data / "captions/images" / row["file_name"] for row in coco["images"]}
    classes = {row["id"]: row["name"].split()[-1] for row in coco["categories"]}
    boxes: dict[int, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for row in sorted(coco["annotations"], key=lambda row: -row["area"]):
        boxes[row["image_id"]][classes[row["category_id"]]].append(row)
    for row in json.loads((data / "captions/captions_train.json").read_text())["annotations"]:
        for name, (first, *others) in boxes[row["image_id"]].items():
            pattern = rf"{COLOUR_RUN.pattern} (?:\w+ )?{name}\b"
            if name == "person":
                pattern = (
                    r"\b(man|woman|person|boy|girl|guy|lady|child|player|skier|surfer) (in|wearing|with|dressed) .*"
                )
            found = re.search(pattern, row["caption"].lower())
            if found and not (others and 2 * others[0]["area"] > first["area"]):
                yield files[row["image_id"]], first["bbox"], found[0], name == "person"


def said_of_boxes(*sources: Iterator[tuple[Path, Any, str, bool]]) -> Said:
    said: Said = {}
    for source in sources:
        for photo, box, phrase, is_person in source:
            if (colours := colours_said(phrase, is_person)).any():
                said[photo, tuple(box)] = said.get((photo, tuple(box)), 0) + colours.astype(int)
    return said


@tf.function(input_signature=[PHOTO, tf.TensorSpec([None, 4])])
def crops_and_scene(photo: Any, boxes: Any) -> Any:
    """uint8 [N + 1, SIDE * SIDE, 4], with the whole photo last."""
    return tf.cast(255 * colour_crops(photo, tf.concat([boxes, whole_box(photo)], axis=0)) + 0.5, tf.uint8)


def said_examples(said: Said, random: np.random.Generator) -> Examples:
    """Each box `JITTERS` times: as it is, and moved as a detector's box might be."""
    rows = []
    for (path, box), colours in said.items():
        boxes = box + random.normal(0, 0.04, (JITTERS, 4)) * np.tile(box[2:], 2) * (np.arange(JITTERS) > 0)[:, None]
        *crops, scene = crops_and_scene(np.asarray(Image.open(path).convert("RGB")), boxes.astype(np.float32)).numpy()
        # A colour that only one of several people said is often a slip, or a detail's.
        most = colours.max(axis=1, keepdims=True)
        weights = np.where(colours, colours / np.maximum(most, 1), UNSAID_WEIGHT) * np.sqrt(np.minimum(most, 4) / 2)
        rows += [(crop, scene, box[2:], colours > 0, weights) for crop in crops]
    return Examples(*map(np.array, zip(*rows, strict=True)))


class Palette:
    """Paints with the names that people accept for them, from the XKCD colour survey (Munroe 2010, CC0)."""

    def __init__(self, random: np.random.Generator) -> None:
        named = [(to_rgb(code), COLOUR_WORDS.get(re.split("[: /]", name)[-1])) for name, code in XKCD_COLORS.items()]
        # The survey has hardly any neutral colours, and a camera shows black lighter and white darker than a screen.
        for name, low, high in (("black", 0.02, 0.2), ("grey", 0.3, 0.7), ("white", 0.8, 1.0)):
            named += [(level + random.normal(0, 0.012, 3), NAMES.index(name)) for level in np.linspace(low, high, 40)]
        self.paints = np.clip([paint for paint, name in named if name is not None], 0, 1)
        names = np.eye(len(NAMES))[[name for _, name in named if name is not None]]
        places = np.sqrt(self.paints) @ [[0.3, 1.2, 0.4], [0.6, -1.2, 0.4], [0.1, 0, -0.8]]
        nearness = np.exp(-((places[:, None] - places) ** 2).sum(axis=2) / (2 * 0.055**2))
        votes = (nearness @ names / np.sqrt(names.sum(axis=0))) ** 3
        # A name is accepted half the time where it has 0.4 of the votes of the best name.
        self.accepted = np.maximum(votes / (votes + 0.4**3 * votes.max(axis=1, keepdims=True)), names)
        shares = np.array([1.8 if name in ("black", "white", "grey") else 1 for name in NAMES])
        self._ends, self._random = np.cumsum(names @ (shares / shares.sum() / names.sum(axis=0))), random

    def choose(self, count: int) -> np.ndarray:
        """Indices of paints. The names are equally likely, except that neutral ones are more so."""
        return np.searchsorted(self._ends[:-1], self._random.random(count))


def dyed_examples(said: Examples, palette: Palette, random: np.random.Generator) -> Examples:
    """Boxes of one vivid colour, with that colour replaced and the shading kept. Skin rules out orange and brown."""
    hues = {
        "red": (0.98, 0.05),
        "yellow": (0.14, 0.05),
        "green": (0.33, 0.15),
        "blue": (0.59, 0.1),
        "purple": (0.77, 0.1),
    }
    # Each hue is a middle and a reach, in turns. A box is used if the hue is common inside it and rare around it.
    inside = np.pad(np.ones((SIDE - 2 * MARGIN,) * 2), MARGIN).ravel()
    rows = []
    for crop, scene, extent, targets, _ in zip(*said, strict=True):
        name = NAMES[targets[0].argmax()]
        if targets[0].sum() != 1 or name not in hues:
            continue
        hue, saturation, value = rgb_to_hsv(crop[:, :3] / 255).T
        mask = np.clip(4 - 3 * np.abs((hue - hues[name][0] + 0.5) % 1 - 0.5) / hues[name][1], 0, 1)
        mask *= np.clip((saturation - (0.35 if name == "red" else 0.15)) / 0.15, 0, 1)
        if mask @ inside < 0.15 * inside.sum() or mask @ (1 - inside) > 0.15 * (1 - inside).sum():
            continue
        shading = (value / np.average(value, weights=mask))[:, None] ** 0.7
        for paint in palette.choose(4):
            dyed, targets, weights = crop.copy(), np.zeros(targets.shape), np.zeros(targets.shape)
            colour = np.clip(255 * palette.paints[paint] * shading * random.uniform(0.75, 1), 0, 255)
            dyed[:, :3] = crop[:, :3] + mask[:, None] * (colour - crop[:, :3])
            targets[0], weights[0] = palette.accepted[paint], np.maximum(palette.accepted[paint], UNSAID_WEIGHT)
            rows.append((dyed, scene, extent, targets, weights))
    return Examples(*map(np.array, zip(*rows, strict=True)))


MAIN, SECOND, HAT, LEGS, SKIN, DETAIL = range(1, 7)
"""The regions of a drawing. 0 is the background."""


def draw_person(pen: ImageDraw.ImageDraw, random: np.random.Generator) -> None:
    """On a canvas of `CANVAS` pixels. The legs may run off it."""
    uniform = random.uniform
    head, middle, lean = uniform(6, 10), 48 + uniform(-4, 4), uniform(-7, 7)
    hips, half = 2 * head + uniform(26, 38), head * uniform(1.2, 1.9)
    for side in (-1, 1):
        foot = (middle + side * uniform(2, 18), hips + uniform(26, 42))
        pen.line([(middle + side * half / 2, hips - 3), foot], LEGS, int(half))
        pen.circle(foot, half / 2, LEGS if uniform() < 0.5 else DETAIL)
        shoulder = np.array([middle + lean + side * half * 0.8, 2 * head + 3])
        elbow = shoulder + np.array([side * uniform(0, 12), uniform(5, 18)])
        pen.line([*elbow, *(elbow + uniform((-12, -4), (12, 16)))], SKIN if uniform() < 0.5 else MAIN, 5)
        pen.line([*shoulder, *elbow], MAIN, 7)
    pen.line([(middle + lean, 2 * head), (middle, hips)], MAIN, int(2 * half))
    face = (middle + lean - head * 0.85, 0, middle + lean + head * 0.85, 2.1 * head)
    pen.ellipse(face, SKIN)
    brim = uniform(-10, 45)
    pen.chord(face, 180 - brim, brim, HAT)


def draw_thing(pen: ImageDraw.ImageDraw, outlines: Sequence[np.ndarray], random: np.random.Generator) -> None:
    kind, whole = random.random(), (0, 0, CANVAS - 1, CANVAS - 1)
    if kind < 0.55:
        pen.polygon((outlines[random.integers(len(outlines))] * (CANVAS - 1)).ravel().tolist(), MAIN)
    elif kind < 0.85:
        pen.rounded_rectangle(whole, random.integers(CANVAS // 2), MAIN)
    else:
        pen.ellipse(whole, MAIN)


def drawn_regions(is_person: bool, outlines: Sequence[np.ndarray], random: np.random.Generator) -> Image.Image:
    """A figure whose pixels are the numbers of its regions, cut to its box."""
    figure, marks = Image.new("L", (CANVAS, CANVAS)), Image.new("L", (CANVAS, CANVAS), MAIN)
    if is_person:
        draw_person(ImageDraw.Draw(figure), random)
        figure = figure.crop((0, 0, CANVAS, random.choice([CANVAS, CANVAS, random.integers(35, CANVAS)])))
    else:
        draw_thing(ImageDraw.Draw(figure), outlines, random)
    # Patches and stripes of a second colour, and details such as windows, wheels and print.
    for region, count, largest in (
        (SECOND, 5 * (random.random() < 0.2), 30),
        (DETAIL, random.integers(5), 7 if is_person else 15),
    ):
        for centre, reach in random.uniform([[0], [2]], [[CANVAS], [largest]], (count, 2, 2)):
            ImageDraw.Draw(marks).rounded_rectangle([*(centre - reach), *(centre + reach)], 4, region)
    regions = np.asarray(figure)
    figure = Image.fromarray(np.where(regions == MAIN, np.asarray(marks)[: len(regions)], regions))
    figure = figure.rotate(random.normal(0, 8 if is_person else 15) * (random.random() < 0.6), expand=True)
    return figure.crop(figure.getbbox())


def drawn_example(
    photos: Sequence[Image.Image], outlines: Sequence[np.ndarray], palette: Palette, random: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """A shaded figure in a small JPEG, on a part of a photo or on a nearly plain ground."""

    def patch(size: Any) -> np.ndarray:
        photo = photos[random.integers(len(photos))]
        side = random.uniform(0.3, 1) * CANVAS
        corner = random.uniform(0, CANVAS - side, 2)
        return (
            np.asarray(photo.resize(tuple(size), Image.Resampling.BILINEAR, (*corner, *(corner + side))), np.float32)
            / 255
        )

    is_person = random.random() < 0.35
    figure = drawn_regions(is_person, outlines, random)
    shape = np.array(figure.size) * np.exp(random.normal(0, 0.15 if is_person else 0.35, 2))
    size = np.maximum(shape / shape.max() * 12 * 7.5 ** random.random(), 7).astype(int)
    regions = np.asarray(figure.resize(tuple(size), Image.Resampling.NEAREST))

    paints = palette.choose(7)
    # A figure can be in shade, or lit by the sky, when the rest of the photo is not.
    colours = (
        palette.paints[paints] * random.uniform(0.65, 1.05) * np.exp(random.normal(0.01, 0.04) * np.array([-1, 0, 1]))
    )
    colours += random.uniform(-0.15, 0.2) * (colours.mean(axis=1, keepdims=True) - colours)
    colours[SKIN] = np.array([0.9, 0.68, 0.56]) * random.uniform(0.4, 1)
    if random.random() < 0.6:
        colours[DETAIL] = random.uniform(0, 0.3)
    texture = patch(size).mean(axis=2, keepdims=True)
    texture -= texture.mean()
    painted = colours[regions] * np.exp(texture * random.uniform(0.2, 1.4)) + texture * random.uniform(0, 0.2)

    canvas = patch((CANVAS, CANVAS))
    if random.random() < 0.3:
        ground = palette.paints[paints[0]] * 0.8 if random.random() < 0.5 else random.uniform(-0.1, 1.2)
        canvas = (canvas - canvas.mean(axis=(0, 1))) * max(random.uniform(-0.1, 0.4), 0) + ground
    # Neighbours of the figure's own colour, or of others, must not be taken for the light.
    for x, y in random.integers(0, CANVAS - size + 1, (random.integers(4) * (size.max() < CANVAS / 3), 2)):
        canvas[y : y + size[1], x : x + size[0]][regions > 0] = colours[random.choice([MAIN, SECOND, LEGS])]
    left, top = random.integers(0, CANVAS - size + 1)
    window = canvas[top : top + size[1], left : left + size[0]]
    window[regions > 0] = painted[regions > 0]
    jpeg = io.BytesIO()
    Image.fromarray((255 * canvas.clip(0, 1)).astype(np.uint8)).save(jpeg, "JPEG", quality=int(random.integers(50, 96)))
    slack = random.normal(0.02, 0.05, (2, 2)) * size
    box = np.float32([[*((left, top) - slack[0]), *(size + slack.sum(axis=0))]])
    crop, scene = crops_and_scene(np.asarray(Image.open(jpeg)), box).numpy()

    targets, weights = np.zeros((2, len(PARTS), len(NAMES)))
    bands = (regions, regions[: size[1] // 4], regions[-size[1] // 3 :])
    for part, band in enumerate(bands):
        areas = np.bincount(band.ravel(), minlength=7) * [0, 1, 1, 0, 0, 0, 0]
        if is_person and part:
            areas = np.eye(7)[(HAT, LEGS)[part - 1]] * (band == (HAT, LEGS)[part - 1]).any()
        if areas.any():
            # A colour is true of a part from about a third of its area.
            presence = np.clip((areas / areas.sum() - 0.15) / 0.25, 0, 1)
            targets[part] = (presence[:, None] * palette.accepted[paints]).max(axis=0)
            weights[part] = 0.25 if part and not is_person else 1
    return crop, scene, size, targets, weights


def drawn_examples(data: Path, palette: Palette, random: np.random.Generator) -> Examples:
    listed = json.loads((data / "captions/captions_train.json").read_text())["images"][::4]
    photos = [
        Image.open(data / "captions/images" / row["file_name"]).convert("RGB").resize((CANVAS, CANVAS))
        for row in listed
    ]
    masks = json.loads((data / "masks/instances.json").read_text())["annotations"]
    points = [np.reshape(row["segmentation"][0], (-1, 2)) for row in masks if not row["iscrowd"] and row["area"] > 500]
    outlines = [(each - each.min(axis=0)) / np.ptp(each, axis=0) for each in points]
    rows = [drawn_example(photos, outlines, palette, random) for _ in range(DRAWINGS)]
    return Examples(*map(np.array, zip(*rows, strict=True)))


def random_lights(count: int, random: np.random.Generator) -> np.ndarray:
    """Matrices [count, 4, 4] that act on crops: exposure, a warm or cool cast, saturation, and maybe water or fog."""

    def sometimes(share: float, low: float, high: float) -> np.ndarray:
        return random.uniform(low, high, (count, 1)) * (random.random((count, 1)) < share)

    casts = random.normal(0, 1, (count, 3)) @ [[0.25, 0.25, 0.25], [0.12, 0, -0.17], [-0.02, 0.04, -0.02]] - 0.08
    depths = sometimes(0.14, 0.2, 1)
    absorbed = depths * random.uniform([0.6, 0, -0.1], [2.4, 0.55, 0.45], (count, 3))
    absorbed[:, 1] *= absorbed[:, 0] / np.maximum(depths[:, 0], 0.2)
    gains = np.exp(casts * sometimes(0.8, 0, 1.2) - absorbed)
    haze = sometimes(0.4, -0.06, 0.1) + sometimes(0.1, 0.1, 0.6) * (depths == 0) + depths * sometimes(0.8, 0, 0.5)
    greyness = sometimes(0.6, -0.25, 0.2)[..., None]
    lights = np.tile(np.eye(4, dtype=np.float32), (count, 1, 1))
    lights[:, :3, :3] = ((1 - greyness) * np.eye(3) + greyness / 3) * (gains * (1 - haze))[:, None]
    lights[:, 3, :3] = 0.75 * haze * gains ** (1 + depths)
    return lights


def fit(network: ColourNetwork, sources: dict[str, Examples], steps: int, random: np.random.Generator) -> None:
    rate = keras.optimizers.schedules.CosineDecay(0.0, steps - 100, warmup_target=0.008, warmup_steps=100)
    optimizer = keras.optimizers.AdamW(rate, weight_decay=0.03, global_clipnorm=5.0)

    @tf.function
    def step(crops: Any, scenes: Any, extents: Any, targets: Any, weights: Any, lights: Any) -> None:
        crops, scenes = (tf.clip_by_value(tf.cast(each, tf.float32) / 255 @ lights, 0, 1) for each in (crops, scenes))
        with tf.GradientTape() as tape:
            losses = weights * tf.nn.sigmoid_cross_entropy_with_logits(targets, network(crops, scenes, extents))
            loss = tf.reduce_sum(losses) / len(crops)
        optimizer.apply(tape.gradient(loss, network.trainable_weights), network.trainable_weights)

    # Boxes of rare colours are drawn more often, so that the network learns little of how common a colour is.
    said = sources["said"].targets.any(axis=1)
    chances = (said / np.sqrt(said.sum(axis=0))).max(axis=1)
    odds = {"said": chances / chances.sum()}
    for index in range(steps):
        rows = {name: random.choice(len(sources[name].crops), count, p=odds.get(name)) for name, count in BATCH.items()}
        crops, scenes, *rest = (
            np.concatenate([sources[name][field][rows[name]] for name in BATCH]) for field in range(5)
        )
        if index % 2:
            crops = crops.reshape(-1, SIDE, SIDE, 4)[:, :, ::-1].reshape(crops.shape)
        step(crops, scenes, *(each.astype(np.float32) for each in rest), random_lights(len(crops), random))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=SHIPPED_COLOURS)
    parser.add_argument("--steps", type=int, default=5500)
    arguments = parser.parse_args()
    keras.utils.set_random_seed(0)
    data, random = arguments.data, np.random.default_rng(0)
    palette = Palette(random)
    said = said_examples(
        said_of_boxes(refcoco_phrases(data, ["train"]), room_phrases(data), caption_phrases(data)), random
    )
    sources = {
        "said": said,
        "dyed": dyed_examples(said, palette, random),
        "drawn": drawn_examples(data, palette, random),
    }
    network = ColourNetwork()
    fit(network, sources, arguments.steps, random)
    save_weights(network.named_weights(), arguments.out, "float16")


if __name__ == "__main__":
    main()
