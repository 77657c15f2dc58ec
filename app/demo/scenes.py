"""Drawn scenes of look-alike toys, and what can truthfully be said of them."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image, ImageDraw

from deixis.data.dataset import Box

WIDTH, HEIGHT = 320, 224
COLOURS = {"red": "#d62f2f", "blue": "#2456d6", "yellow": "#f5cf1b", "purple": "#8b35b8", "white": "#fafafa"}
GROUNDS = {"grass": "#5da653", "sand": "#dcc391"}
KINDS = ("ball", "kite", "block")
_OVERSAMPLING = 3


@dataclass(frozen=True)
class Toy:
    """One drawn object."""

    kind: str
    colour: str
    box: Box


@dataclass(frozen=True)
class ToyScene:
    """Toys on a ground."""

    ground: str
    toys: tuple[Toy, ...]
    """From left to right."""


def arrange(kinds: Sequence[str], draw: random.Random) -> ToyScene:
    """Each toy gets a column of its own, so none hides another."""
    column = WIDTH / len(kinds)
    toys = []
    for index, kind in enumerate(kinds):
        size = round(draw.uniform(0.55, 0.92) * min(column, 160))
        x, y = index * column + draw.uniform(0, column - size), draw.uniform(8, HEIGHT - size - 8)
        toys.append(Toy(kind, draw.choice(list(COLOURS)), Box(round(x), round(y), size, size)))
    return ToyScene(draw.choice(list(GROUNDS)), tuple(toys))


def paint(scene: ToyScene) -> Image.Image:
    size = (WIDTH * _OVERSAMPLING, HEIGHT * _OVERSAMPLING)
    picture = Image.new("RGB", size, GROUNDS[scene.ground])
    canvas = ImageDraw.Draw(picture)
    canvas.rectangle((0, 0, size[0], size[1] // 5), fill="#b5dcf5")
    for toy in scene.toys:
        x, y, side, _ = (number * _OVERSAMPLING for number in toy.box)
        points = [(x + side * across, y + side * down) for across, down in _outline(toy.kind)]
        canvas.polygon(points, fill=COLOURS[toy.colour], outline="#222222", width=2 * _OVERSAMPLING)
        if toy.kind == "kite":
            for start, end in zip(points[:2], points[2:], strict=True):
                canvas.line([start, end], fill="#222222", width=_OVERSAMPLING)
    return picture.resize((WIDTH, HEIGHT), Image.Resampling.LANCZOS)


def _outline(kind: str) -> list[tuple[float, float]]:
    """Corners in the unit square."""
    if kind == "kite":
        return [(0.5, 0), (1, 0.35), (0.5, 1), (0, 0.35)]
    if kind == "block":
        return [(0, 0), (1, 0), (1, 1), (0, 1)]
    radii = [0.5, 0.2] * 5 if kind == "star" else [0.5] * 48
    angles = [2 * math.pi * index / len(radii) for index in range(len(radii))]
    return [(0.5 + r * math.sin(angle), 0.5 - r * math.cos(angle)) for r, angle in zip(radii, angles, strict=True)]


def expressions(toy: Toy, scene: ToyScene) -> list[str]:
    """Phrases that fit `toy` and nothing else in the scene."""
    alike = [other for other in scene.toys if other.kind == toy.kind]
    if len(alike) == 1:
        return [f"the {toy.kind}", f"the {toy.colour} {toy.kind}"]
    phrases = []
    if sum(other.colour == toy.colour for other in alike) == 1:
        phrases += [f"the {toy.colour} {toy.kind}", f"{toy.colour} {toy.kind}"]
    place = "left" if toy == alike[0] else "right" if toy == alike[-1] else "middle"
    preposition = "in" if place == "middle" else "on"
    return [*phrases, f"the {toy.kind} {preposition} the {place}", f"{place} {toy.kind}"]


def caption_of(scene: ToyScene, draw: random.Random) -> str:
    """For a scene of one toy, or of two of a kind."""
    toy, verb = scene.toys[0], draw.choice(["", "lying ", "resting "])
    subject = f"two {toy.kind}s" if len(scene.toys) == 2 else draw.choice([f"a {toy.colour} ", "a "]) + toy.kind
    return f"{subject} {verb}on the {scene.ground}"
