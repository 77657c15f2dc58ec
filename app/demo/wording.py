"""What can truthfully be said of a drawn scene."""

import random

from deixis.demo.scenes import Scene, Toy


def expressions(toy: Toy, scene: Scene) -> list[str]:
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


def caption(scene: Scene, draw: random.Random) -> str:
    """For a scene of one toy, or of two of a kind."""
    toy, verb = scene.toys[0], draw.choice(["", "lying ", "resting "])
    subject = f"two {toy.kind}s" if len(scene.toys) == 2 else draw.choice([f"a {toy.colour} ", "a "]) + toy.kind
    return f"{subject} {verb}on the {scene.ground}"
