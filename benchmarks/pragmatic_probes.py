"""Probes a run of `refexp` or `refexp-fast`: altered phrases, and its own phrases before an independent judge."""

import argparse
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from deixis.components.artifacts import Records
from deixis.core.files import read_stored
from deixis.core.progress import progress
from deixis.core.startup import silence_libraries
from deixis.data.dataset import Photo
from deixis.data.words import nouns_of, plain_words
from deixis.evaluation.metrics.answers import describe_photo, generated_questions, human_questions, locate_all
from deixis.evaluation.metrics.estimates import as_percent, auroc, estimate
from deixis.evaluation.metrics.grounding import score_answers
from deixis.evaluation.tables import Table
from deixis.pipeline.recipe_files import load_recipe

COLOURS = ("red", "blue", "green", "yellow", "white", "black", "pink", "purple", "brown")
POSITION = re.compile(r"\b(left|right|middle|center|top|bottom|front|back|leftmost|rightmost)\b")
PROBES_PER_PHOTO = 2


def artifact(run: Path, stage: str) -> Path:
    return run / read_stored(run / "run.json")["artifacts"][stage]


def phrases_of(photo: Photo) -> list[tuple[int, list[str]]]:
    found = [(index, plain_words(s.text)) for index, region in enumerate(photo.regions) for s in region.sentences]
    return random.Random(photo.digest).sample(found, len(found))


def recoloured(photo: Photo) -> Iterator[tuple[str, str]]:
    """A phrase with one colour, and the same with a colour that nobody used of this photo."""
    phrases = phrases_of(photo)
    unused = [colour for colour in COLOURS if not any(colour in words for _, words in phrases)]
    for _, words in phrases:
        if unused and sum(word in COLOURS for word in words) == 1:
            wrong = random.Random(" ".join(words)).choice(unused)
            yield " ".join(words), " ".join(wrong if word in COLOURS else word for word in words)


def mirrored(photo: Photo) -> Iterator[tuple[str, str]]:
    """A phrase with "left" or "right" in it, as the one with "left" and the one with "right"."""
    for _, words in phrases_of(photo):
        if sum(word in ("left", "right") for word in words) == 1:
            left, right = (re.sub(r"\b(left|right)\b", side, " ".join(words)) for side in ("left", "right"))
            yield left, right


def exchanged(photo: Photo) -> Iterator[tuple[str, str]]:
    """People's phrases that name the target's kind and then another in the photo, and the same with the two swapped."""
    present = nouns_of(region.category for region in photo.regions)
    for index, words in phrases_of(photo):
        own = nouns_of([photo.regions[index].category])
        nouns = [word for word in words if word in present]
        if len(nouns) == 2 and nouns[0] in own and nouns[1] not in own:
            swap = dict(zip(nouns, reversed(nouns), strict=True))
            yield " ".join(words), " ".join(swap.get(word, word) for word in words)


def made_up_pairs(photo: Photo) -> Iterator[tuple[str, str]]:
    """In a wording that no template has."""
    categories = [region.category for region in photo.regions]
    for first, second in combinations([name for name in categories if categories.count(name) == 1], 2):
        yield f"the {first} that is close to the {second}", f"the {second} that is close to the {first}"


def probe(photo: Photo, reader: Any, outcomes: dict[str, list[Any]], matches: list[Any]) -> None:
    def some(pairs: Iterator[tuple[str, str]]) -> list[tuple[str, str]]:
        return list(dict.fromkeys(pairs))[:PROBES_PER_PHOTO]

    def chosen(pair: tuple[str, str]) -> list[Any]:
        return [photo.regions[index] for index in reader.rank(pair, among_detected=False)[1].argmax(axis=1)]

    matches += [reader.match(pair, among_detected=False) for pair in some(recoloured(photo))]
    for left, right in map(chosen, some(mirrored(photo))):
        moves = left.box.x + left.box.width / 2 < right.box.x + right.box.width / 2
        outcomes['"left" for "right" moves the answer leftwards'].append((photo.id, moves))
    for pair in some(exchanged(photo)):
        before, after = chosen(pair)
        outcomes["swapping the nouns of people's phrases moves the answer"].append((photo.id, before is not after))
    for pair in some(made_up_pairs(photo)):
        is_right = all(text.startswith(f"the {r.category} that") for text, r in zip(pair, chosen(pair), strict=True))
        outcomes['"the A that is close to the B" and its reverse are both right'].append((photo.id, is_right))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("judge", type=Path, help="a run of refexp-small on the same data")
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()
    silence_libraries()
    from deixis.data.records import read_records
    from deixis.models.refexp.mmi.grounder import record_readers
    from deixis.models.refexp.pragmatic.readers import PragmaticReaders
    from deixis.models.refexp.pragmatic.storage import Heads

    recipe, judges_recipe = (load_recipe(run / "recipe.yaml") for run in (arguments.run, arguments.judge))
    # Without crops: they only reorder a few boxes, by looks, and each altered phrase would need new ones.
    readers = PragmaticReaders(Heads.load(artifact(arguments.run, "mixer")), recipe.backbone, None, recipe.choice)
    judges = record_readers(artifact(arguments.judge, "trainer"), judges_recipe.search, judges_recipe.prior)
    ours, theirs = (
        read_records(Records(artifact(run, "feature_gen")).shards(arguments.split))
        for run in (arguments.run, arguments.judge)
    )
    outcomes: dict[str, list[Any]] = defaultdict(list)
    matches, answers, judges_own = [], [], []
    for record, judges_record in progress("probing", zip(ours, theirs, strict=True), unit="photo"):
        photo, reader, judge = judges_record.photo, readers(record), judges(judges_record)
        assert photo.digest == record.photo.digest
        probe(photo, reader, outcomes, matches)
        questions = human_questions(photo) + generated_questions(photo, describe_photo(photo, reader))
        answers += locate_all(questions, judge, among_detected=False)
        judges_own += locate_all(generated_questions(photo, describe_photo(photo, judge)), judge, among_detected=False)

    rows = [[name, as_percent(estimate(found)), str(len(found))] for name, found in outcomes.items()]
    print(Table("Altered phrases", ["", "%", "pairs"], rows), end="\n\n")
    print(f"`match` against a wrong colour: AUROC {auroc(*np.transpose(matches)):.3f} over {len(matches)} pairs.\n")
    scores, own_scores = score_answers(answers), score_answers(judges_own)
    rows = [
        [
            name,
            *(as_percent(group["true_boxes"][kind]["precision_at_1"]) for kind in ("human", "generated")),
            *(f"{each[name]['text']['cider']:.3f}" for each in (scores, own_scores)),
        ]
        for name, group in scores.items()
        if " " not in name
    ]
    print(
        Table("Before the judge", ["data set", "people's", "ours", "our CIDEr", "the judge's CIDEr"], rows), end="\n\n"
    )
    generated = list({(a.photo.id, a.region.id): a for a in answers if a.is_generated}.values())
    print(
        f"With a position word: {np.mean([bool(POSITION.search(a.sentence.text)) for a in generated]):.0%} of ours.\n"
    )
    for answer in random.Random(0).sample(generated, min(50, len(generated))):
        print(f"{answer.sentence.text}\t(people: {'; '.join(s.text for s in answer.region.sentences[::2])})")


if __name__ == "__main__":
    main()
