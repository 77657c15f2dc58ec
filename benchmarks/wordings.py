"""How many of the model-written phrases in wordings.txt the symbolic grounder reads as meant.

Each line has a phrase and a plain one of the same meaning, or none if it names no class. A phrase is right if it picks
the same box, or the same set, as the plain one in each of six random scenes.
"""

from pathlib import Path

import numpy as np

from deixis.data.class_names import class_names
from deixis.models.refexp.symbolic.grounder import SymbolicGrounder

PIECES = {"bishop": 2, "king": 1, "knight": 2, "pawn": 6, "queen": 1, "rook": 2}
COUNTS = {
    "chess": {"bishop": 0} | {f"{side}-{piece}": n for side in ("black", "white") for piece, n in PIECES.items()},
    "aquarium": {"fish": 9, "jellyfish": 3, "penguin": 4, "puffin": 3, "shark": 3, "starfish": 2, "stingray": 1},
    "blood": {"RBC": 14, "WBC": 1, "Platelets": 4},
    "aerial": {"car": 14, "truck": 3, "bus": 1, "minibus": 3, "cyclist": 1},
}
SAID = {"RBC": ["red blood cell", "erythrocyte"], "WBC": ["white blood cell", "leukocyte"]}


def misread(counts: dict[str, int], pairs: list[list[str]]) -> list[str]:
    grounder, chance = SymbolicGrounder(class_names(list(counts), SAID)), np.random.default_rng(0)
    class_probs = np.repeat(np.eye(len(counts)), list(counts.values()), axis=0)
    texts, plain = zip(*pairs, strict=True)
    is_right = np.ones(len(pairs), bool)
    for _ in range(6):
        boxes = np.c_[chance.uniform(0, 600, (len(class_probs), 2)), chance.uniform(20, 70, (len(class_probs), 2))]
        scene = boxes, (660, 660), np.ones(len(boxes)), class_probs
        got, meant = ({k: v.numpy() for k, v in grounder.rank(*scene, each).items()} for each in (texts, plain))
        same_set = ((got["fits"] > 0.5) == (meant["fits"] > 0.5)).all(axis=1)
        same_box = got["scores"].argmax(axis=1) == meant["scores"].argmax(axis=1)
        same_box &= (got["match"] > 0.5) | (meant["match"] < 0.6)
        is_same = np.where(meant["is_plural"], same_set, same_box)
        is_right &= np.where(np.array(plain) == "", got["match"] < 0.2, is_same)
    return [text for text, right in zip(texts, is_right, strict=True) if not right]


def main() -> None:
    for section in f"\n{Path(__file__).with_suffix('.txt').read_text()}".split("\n# ")[1:]:
        domain, *lines = section.splitlines()
        wrong = misread(COUNTS[domain], [[part.strip() for part in line.split("|")] for line in lines])
        print(f"{domain}: {len(lines) - len(wrong)} of {len(lines)}", *wrong, sep="\n  wrong: ")


if __name__ == "__main__":
    main()
