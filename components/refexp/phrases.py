"""Adds made-up phrases: templates to train on, and phrases for things that a photo lacks."""

import dataclasses
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

from pydantic import NonNegativeInt

from deixis.components.artifacts import Examples
from deixis.components.examples import save_examples
from deixis.components.stage import Context, Stage
from deixis.core.limits import MAX_SPEAKER_BOXES
from deixis.core.progress import say
from deixis.core.settings import Settings
from deixis.data.dataset import ABSENT_SOURCE, SPLITS, TEMPLATE_SOURCE, Photo, Sentence
from deixis.data.language.words import names_its_kind, nouns_of
from deixis.data.phrases.made import template_phrases

DRAWS_PER_PHRASE = 20


class PhraseSettings(Settings):
    """Phrases that are made up for training. Both kinds need categories."""

    templates: NonNegativeInt = 5
    """The most for a photo from its boxes' categories and places."""
    absent: NonNegativeInt = 5
    """The most for things that a photo lacks. With none, the model has no `match`."""


class PhraseMaker(Stage[Examples]):
    """Photos, to the same with phrases made from their boxes, and other photos' phrases for things that they lack.

    A phrase for something absent becomes a caption of its photo, since it belongs to no box.
    """

    produces = Examples
    examples: Stage[Examples]
    settings: PhraseSettings

    def run(self, context: Context, output: Examples) -> None:
        examples = context.get(self.examples)
        if crowded := [photo.path for photo in examples.photos() if len(photo.regions) > MAX_SPEAKER_BOXES]:
            say(
                f"  photos with over {MAX_SPEAKER_BOXES} boxes, which the listeners and the speaker don't learn from: "
                f"{len(crowded):,} (first: {crowded[0]})"
            )
        made = (with_made_up_phrases(partial(examples.photos, split), self.settings) for split in SPLITS)
        save_examples(output, chain.from_iterable(made), examples.problems)


def with_made_up_phrases(read: Callable[[], Iterable[Photo]], settings: PhraseSettings) -> Iterator[Photo]:
    """The photos of one split. It calls `read` twice, so as to hold only their phrases."""

    def photos() -> Iterator[Photo]:
        usable = (photo for photo in read() if len(photo.regions) <= MAX_SPEAKER_BOXES)
        return (_with_templates(settings, photo) if photo.split == "train" else photo for photo in usable)

    named = [
        (sentence.text, sys.intern(region.category))
        for photo in photos()
        for region in photo.regions
        for sentence in region.sentences
        if names_its_kind(sentence.text, region.category)
    ]
    return (_with_absent(settings, photo, named) for photo in photos())


def _with_templates(settings: PhraseSettings, photo: Photo) -> Photo:
    phrases = template_phrases(photo, settings.templates, random.Random(photo.digest))
    regions = []
    for region in photo.regions:
        own = (Sentence(text, text, TEMPLATE_SOURCE) for target, text in phrases if target is region)
        regions.append(dataclasses.replace(region, sentences=(*region.sentences, *own)))
    return dataclasses.replace(photo, regions=tuple(regions))


def _with_absent(settings: PhraseSettings, photo: Photo, named: Sequence[tuple[str, str]]) -> Photo:
    """Other photos' phrases that name a kind which no box of this one has."""
    if not (named and all(region.category for region in photo.regions)):
        return photo
    given = sum(len(region.sentences) for region in photo.regions)
    count = min(given, settings.absent) if photo.split == "train" else given
    present = nouns_of(region.category for region in photo.regions)
    drawn = random.Random(photo.digest).choices(named, k=DRAWS_PER_PHRASE * count)
    texts = list(dict.fromkeys(text for text, category in drawn if present.isdisjoint(nouns_of([category]))))
    return dataclasses.replace(photo, captions=tuple(Sentence(t, t, ABSENT_SOURCE) for t in texts[:count]))
