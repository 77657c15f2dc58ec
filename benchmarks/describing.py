"""Whether a model's own phrases name the right thing, and whether another model resolves them.

`python -m benchmarks.describing DATA --judge RUN`, for the objects that people referred to, with no classes given.
"""

import argparse
import random
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from benchmarks.heads import Heads, add_arguments, photos_of
from deixis.core.startup import silence_libraries
from deixis.data.language.words import PERSON_NOUNS, plain_words
from deixis.evaluation.metrics.answers import describe_photo, generated_questions, locate_all
from deixis.evaluation.metrics.estimates import as_percent, estimate
from deixis.evaluation.tables import Table
from deixis.models.refexp.language.english import everyday_nouns


def noun_in(text: str, names: Any) -> str:
    """The first and longest of `names` in a phrase, or "object"."""
    words = plain_words(text)
    runs = (" ".join(words[at : at + length]) for at in range(len(words)) for length in (3, 2, 1))
    return next((run for run in runs if run == "object" or (run in names and not _is_colour(run, words))), "object")


def _is_colour(word: str, words: list[str]) -> bool:
    """The fruit is followed by a place or nothing, and the colour by its noun."""
    following = [*words, "in"][words.index(word) + 1] if word == "orange" else "in"
    return following not in ("in", "on", "at", "from", "to", "next", "closest", "farthest", "above", "below")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    parser.add_argument("--judge", help="a run of refexp-fast with other seeds")
    arguments = parser.parse_args()
    silence_libraries()
    from deixis.models.refexp.language.meanings import Meanings

    readers, judge = Heads(arguments.model), Heads(arguments.judge, crops=None) if arguments.judge else None
    classes = np.array([name.singular for name in readers.readers.grounder.model.classes])
    names = sorted({*classes, *PERSON_NOUNS, *everyday_nouns()["things"]})
    is_meant = np.any(Meanings(classes.tolist()).of(np.array(names), 0.8), axis=0)
    senses = {name: [name] if name in classes else classes[row] for name, row in zip(names, is_meant, strict=True)}
    outcomes: dict[str, list[Any]] = defaultdict(list)
    said, wrong = [], Counter[str]()
    for photo in photos_of(arguments):
        texts = describe_photo(photo, readers.of_photo(photo))
        for region in (region for region in photo.regions if region.id in texts):
            noun = noun_in(texts[region.id], senses)
            is_right = noun in senses and region.category in senses[noun]
            outcomes["the noun is the class or a synonym"].append((photo.id, is_right))
            outcomes['the noun is "object"'].append((photo.id, noun == "object"))
            wrong[f"{noun} for {region.category}"] += not is_right
            said.append(f"{texts[region.id]}\t({region.category}; people: {region.sentences[0].text})")
        if judge:
            questions = list({each.region.id: each for each in generated_questions(photo, texts)}.values())
            answers = locate_all(questions, judge.of_photo(photo), among_detected=False)
            outcomes["the judge resolves it"] += [(photo.id, each.is_right()) for each in answers]
    rows = [[name, as_percent(estimate(found)), str(len(found))] for name, found in outcomes.items()]
    print(Table(f"Describing on {arguments.split}", ["", "%", "objects"], rows), end="\n\n")
    print("Commonest wrong nouns:", ", ".join(f"{name} ({count})" for name, count in (+wrong).most_common(12)))
    print(*random.Random(0).sample(said, min(50, len(said))), sep="\n")


if __name__ == "__main__":
    main()
