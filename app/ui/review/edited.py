"""A review's photos with what a person made of their labels. All else about them stays as the data has it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from deixis.data.boxes import to_dataset_frame
from deixis.data.dataset import Id, Photo, Region, Sentence, ids_after
from deixis.data.masks import move_mask
from deixis.data.reading.checks import tidy_phrase
from deixis.data.reading.layout import is_within
from deixis.ui.review.entry import ReviewedPhoto
from deixis.ui.review.sheet import LabelledBox, Phrase, counts, keyed_sentences
from deixis.ui.review.store import Review


def edited_photos(review: Review, entries: Sequence[ReviewedPhoto]) -> list[Photo]:
    """With what counts of each sheet. Ids stay the data's, and new ones follow on from them."""
    known, spellings = [each.photo for each in review.all()], review.opened.dataset.spellings
    photo_ids = ids_after([each.id for each in known])
    region_ids = ids_after([region.id for each in known for region in (*each.regions, *each.set_aside)])

    def edited(entry: ReviewedPhoto) -> Photo:
        id = next(photo_ids) if is_within(entry.path, review.folder) else entry.photo.id
        regions = tuple(_regions(entry, region_ids, spellings))
        captions = _sentences(entry.sheet.captions, entry.photo.captions, id)
        return replace(entry.photo, id=id, regions=regions, captions=captions)

    return list(map(edited, entries))


def _regions(entry: ReviewedPhoto, free_ids: Iterator[int], spellings: Mapping[str, str]) -> Iterator[Region]:
    given = {str(each.id): each for each in entry.photo.regions}
    for _, label in sorted(entry.sheet.boxes.items()):
        if counts(label):
            region = given.pop(label.region or "", None) or Region(next(free_ids), label.box)
            yield _changed(region, label, entry.photo, spellings)


def _changed(region: Region, label: LabelledBox, photo: Photo, spellings: Mapping[str, str]) -> Region:
    """The page shows one spelling for each class, which is no change that the person made."""
    is_same_class = label.category == spellings.get(region.category, region.category)
    return replace(
        region,
        box=label.box,
        category=region.category if is_same_class else label.category,
        mask=move_mask(region.mask, to_dataset_frame(region.box, photo), to_dataset_frame(label.box, photo)),
        sentences=_sentences(label.phrases, region.sentences, region.id),
    )


def _sentences(phrases: Mapping[str, Phrase], given: Sequence[Sentence], owner: Id) -> tuple[Sentence, ...]:
    """The data's own keep their ids and order, also if reworded or never shown. New ones come after them."""
    shown = keyed_sentences(given)
    key_of = {id(sentence): key for key, sentence in shown.items()}
    sentences = []
    for each in given:
        if id(each) not in key_of:
            sentences.append(each)
        elif (phrase := phrases.get(key_of[id(each)])) and counts(phrase):
            is_same = phrase.text == tidy_phrase(each.text)
            sentences.append(replace(each, text=each.text if is_same else phrase.text, source=phrase.source))
    added = [(key, each) for key, each in sorted(phrases.items()) if key not in shown and counts(each)]
    return (*sentences, *(Sentence(f"{owner}.{key}", each.text, each.source) for key, each in added))
