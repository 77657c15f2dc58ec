"""Measures the `caption` recipe on held-out words, and `deixis teach` on seven animals and on fifty words at once."""

import argparse
import itertools
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image
from scipy.special import expit

import deixis
from deixis.api.defaults import default_model
from deixis.components.caption.constrained import shown_in
from deixis.core.progress import progress
from deixis.core.startup import silence_libraries
from deixis.data.dataset import Id, Photo, Region
from deixis.data.language.words import new_concept
from deixis.data.media.photos import list_media
from deixis.data.reading.sources import read_captions, read_grounding, read_word_folders
from deixis.data.splitting.splits import Splitting
from deixis.data.stored.records import Record
from deixis.evaluation.metrics.captions import score_captions
from deixis.evaluation.tables import Table
from deixis.models.caption.constrained.decoder import Decoder
from deixis.models.caption.constrained.generator import ConstrainedGenerator
from deixis.models.caption.constrained.settings import WINDOWS, ConstrainedSearchSettings
from deixis.models.caption.constrained.tagger import Tagger
from deixis.models.encoders.cached import CachedEncoder
from deixis.models.encoders.image_text import WHOLE
from deixis.models.encoders.settings import ALL_OF_IT, ImageTextSettings
from deixis.models.few_shot.fitting import FEWEST_TO_CHECK, logits
from deixis.models.few_shot.words import read_taught
from deixis.preprocessing.tokens import tokenize_all
from deixis.serving.export.card import TRAINED_WEIGHTS, read_card
from deixis.serving.runtime.versions import find_saved_model

PARTS = ("held_out", "calibration", "captions", "pairs", "many_words", "lookalikes")
SHOTS = (1, 5, 20)
COCO_ANIMALS = ("bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe")
LOOKALIKES = {
    "fox": "dog",
    "kangaroo": "giraffe",
    "lion": "cat",
    "okapi": "zebra",
    "otter": "bear",
    "panda": "bear",
    "tiger": "cat",
}
"""For each animal, the COCO class that SigLIP puts nearest to its photos."""
HALF = (320, 256)
MANY_WORDS, MANY_SHOTS, MANY_TESTS = 50, 10, 5
"""Words, and the most crops that each is taught from and scored on."""
LEAST_SIDE = 32
SYLLABLES = (("bli", "dra", "fe", "glo", "ku", "mo", "pri", "sna", "tu", "zo"), ("vek", "mub", "rop", "dit", "lon"))


class Benchmark:
    def __init__(self, data: Path, out: Path, models: dict[str, Path | None], scratch: Path, photos: int) -> None:
        self._most_photos = photos
        self._data, self._out, self._models, self._scratch = data, out, models, scratch
        self._supports = data / "animals" / "teach"
        self._animals = read_word_folders(data / "animals" / "test").photos
        self._names = sorted({photo.word for photo in self._animals})

    def held_out(self) -> Table:
        """With DEIXIS_CACHE set to an empty folder, the minutes are those of a first run."""
        started = time.monotonic()
        result = deixis.run(
            "caption",
            data=self._data / "captions",
            text=self._data / "text" / "coco.txt.gz",
            objects=self._data / "objects",
            out=self._out,
            settings={"hold_out": "paper"},
        )
        scores = result.metrics["scores"]["test"]["final"]
        rows = [
            *([f"F1, {word}", f"{100 * f1:.1f}", ""] for word, f1 in scores["f1"].items()),
            ["mean F1", f"{100 * scores['mean_f1']['value']:.1f}", "72"],
            ["CIDEr", f"{scores['cider']:.3f}", "0.80"],
            ["new object named twice", f"{scores['repeated_share']:.1%}", "under 1%"],
            ["minutes", f"{(time.monotonic() - started) / 60:.0f}", "75"],
        ]
        return Table("Held-out words, on test", ["", "measured", "target"], rows)

    def calibration(self) -> Table:
        """Of the held-out run's tagger."""
        model = find_saved_model(self._out, "caption")
        concepts = Decoder.read(model / TRAINED_WEIGHTS).concepts
        features = np.stack([record.photo_features for record in self._records(model, self._coco)])
        chances, named = expit(Tagger.read(model / TRAINED_WEIGHTS)(features).numpy()), shown_in(self._coco, concepts)
        is_new = np.array([concept.is_new for concept in concepts])
        rows = []
        for low, high in itertools.pairwise((0, 0.05, 0.25, 0.5, 0.75, 1)):
            rows.append([f"{low:.0%} to {high:.0%}"])
            for group in (is_new, ~is_new):
                inside = group & (low < chances) & (chances <= high)
                rows[-1] += [f"{chances[inside].mean():.1%}", _share(named[inside])]
        header = ["chance", "new words: mean", "named", "other concepts: mean", "named"]
        return Table("The tagger's chances on test, and how often a given caption names the concept", header, rows)

    def captions(self) -> Table:
        """From cached features, by the code that the export traces, to spare four passes over every photo."""
        model = self._model("caption")
        coco = self._coco
        records = self._records(model, coco), self._records(model, self._animals)
        before = _captions(model, records[0])
        cider = score_captions(before, coco, [], meteor=False)["cider"]
        given = [" ".join([before[photo.id], *(c.text for c in photo.captions)]) for photo in coco]
        rows = []
        for shots in SHOTS:
            taught = self._teach(model, shots)
            after, animals = (_captions(taught, some) for some in records)
            (self._out / f"animal-captions-{shots}.txt").write_text("".join(f"{k}\t{v}\n" for k, v in animals.items()))
            named = _named(animals.values(), self._names)
            gained = [
                new - old for new, old in zip(*(_named(t, self._names) for t in (after.values(), given)), strict=True)
            ]
            rows.append(
                [
                    str(shots),
                    _share(said == {photo.word} for said, photo in zip(named, self._animals, strict=True)),
                    _share(_named(animals.values(), COCO_ANIMALS)),
                    _share(gained),
                    f"{score_captions(after, coco, [], meteor=False)['cider'] - cider:+.4f}",
                ]
            )
            shutil.rmtree(taught)
        header = ["photos a word", "right animal", "a COCO animal is named", "COCO captions gain one", "CIDEr moves"]
        return Table("Captions after teaching", header, [*rows, ["target", "90%", "", "under 1%", "under 0.01"]])

    def pairs(self) -> Table:
        """Every ordered pair of two animals, each time with test photos that no other pair has."""
        model = self._teach(self._model("refexp"), max(SHOTS))
        unused = {name: [photo.path for photo in self._animals if photo.word == name] for name in self._names}
        boxes = [(HALF[0] * side, 0, *HALF) for side in (0, 1)]
        described, located, lines = [], [], []
        for pair in progress("pairs", list(itertools.permutations(self._names, 2)), unit="pair"):
            both = Image.new("RGB", (2 * HALF[0], HALF[1]))
            for name, box in zip(pair, boxes, strict=True):
                both.paste(Image.open(unused[name].pop(0)).convert("RGB").resize(HALF), box[:2])
            both.save(path := self._scratch / "pair.png")
            texts = [each.text for each in deixis.describe(path, boxes, model=model)]
            found = deixis.locate(path, [f"the {name}" for name in pair], boxes, model=model)
            described.append([name in said for name, said in zip(pair, _named(texts, self._names), strict=True)])
            located.append([each.box == box for each, box in zip(found, boxes, strict=True)])
            lines.append("\t".join([*pair, *texts, *map(str, located[-1])]) + "\n")
        (self._out / "pair-descriptions.txt").write_text("".join(lines))
        rows = [
            [verb, _share(itertools.chain(*right)), _share(map(all, right)), "90%"]
            for verb, right in (("describe", described), ("locate", located))
        ]
        return Table("Two animals side by side", ["", "animals right", "both right", "target"], rows)

    def many_words(self) -> Table:
        """One call teaches COCO's commonest classes under made-up names, from crops of the `train` photos' boxes."""
        photos = read_grounding([self._data / "refexp"], Splitting()).photos
        train, held_out = (
            _largest_boxes(each for each in photos if (each.split == "train") == is_train) for is_train in (True, False)
        )
        classes = sorted(held_out.keys() & train.keys(), key=lambda name: (-len(train[name]), name))[:MANY_WORDS]
        # The encoder has never read these, so it is the photos that teach.
        names = dict(zip(classes, map("".join, itertools.product(*SYLLABLES)), strict=False))
        for part, boxes, count in (("teach", train, MANY_SHOTS), ("test", held_out, MANY_TESTS)):
            for category, name in names.items():
                (folder := self._scratch / part / name).mkdir(parents=True)
                for number, (photo, region) in enumerate(boxes[category][:count]):
                    Image.open(photo.path).convert("RGB").crop(region.box.xyxy).save(folder / f"{number}.png")
        taught = deixis.teach(self._scratch / "teach", models=self._model("refexp"), out=self._scratch / "many")
        words = read_taught((model := Path(taught[0].model)) / TRAINED_WEIGHTS)
        assert {each.word for each in words} == set(names.values())

        crops = read_word_folders(self._scratch / "test").photos
        encoder = CachedEncoder(ImageTextSettings(**read_card(model)["recipe"]["backbone"]))
        vectors = np.stack([encoder.towers.pool(frames[0], WHOLE)[0] for frames in encoder.patches_of(crops)])
        odds = np.stack([logits(each.weights, vectors) for each in words], axis=1)
        is_right = np.array([words[best].word == crop.word for best, crop in zip(odds.argmax(1), crops, strict=True)])
        is_named = odds.max(axis=1) > 0

        located, answered, chances = [], [], []
        asked = [(category, held_out[category][0][0]) for category in names]
        for category, photo in progress("locating", asked, unit="photo"):
            right = {region.box for region in photo.regions if region.category == category}
            if len(right) < len(boxes := [region.box for region in photo.regions]):
                (found,) = deixis.locate(photo.path, f"the {names[category]}", boxes, model=model)
                best = found.candidates[0]
                located.append(any(np.allclose(best.box, box, atol=0.01) for box in right))
                answered.append(located[-1] and found.box is not None)
                chances.append(len(right) / len(boxes))
        rows = [
            ["a held-out crop's likeliest word is right", _share(is_right), f"{1 / len(names):.1%}"],
            ["it is given the right word", _share(is_right & is_named), ""],
            ["it is given a wrong word", _share(~is_right & is_named), ""],
            ["it is given none", _share(~is_named), ""],
            ["`locate`'s best box in a held-out photo is of the class", _share(located), f"{np.mean(chances):.1%}"],
            ["and it answers with that box, not with none", _share(answered), ""],
        ]
        note = f"From {sum(each.photos for each in taught)} crops in all."
        return Table(f"{len(names)} words taught at once", ["", "measured", "chance"], rows, note)

    def lookalikes(self) -> Table:
        """Each animal is taught alone, so that no other word's photos show what it is not. Boxes are the detector's."""
        rows = []
        for name in progress("lookalikes", self._names, unit="word"):
            own = [photo.path for photo in self._animals if photo.word == name][: self._most_photos]
            others = self._photos_of(LOOKALIKES[name], without=name)[: self._most_photos]
            for shots in (shots for shots in SHOTS if shots >= FEWEST_TO_CHECK):
                out = self._scratch / f"{name} alone from {shots}"
                photos = list_media(self._supports / name)[:shots]
                (taught,) = deixis.teach(photos, word=name, models=self._model("refexp"), out=out)
                false_alarms, located = (
                    _share(found.box is not None for (found,) in deixis.locate(some, f"the {name}", model=taught.model))
                    for some in (others, own)
                )
                labels = ({each.label for each in found} for found in deixis.detect(own, model=taught.model))
                detected, expected = _share(name in each for each in labels), f"{taught.precision:.0%}"
                rows.append([name, str(shots), LOOKALIKES[name], false_alarms, located, detected, expected])
                shutil.rmtree(out)
        header = [
            "word",
            "photos",
            "lookalike",
            "located in its photos",
            "in the word's",
            "detected",
            "check's precision",
        ]
        return Table("Each animal taught alone", header, [*rows, ["target", "", "", "under 5%", "", "", ""]])

    def _photos_of(self, category: str, without: str) -> list[str]:
        """Photos with a `category` box, largest first, whose captions don't say `without`: some bears are pandas."""
        boxes = sorted(self._coco_boxes[category], key=lambda each: -each[1].box.width * each[1].box.height)
        captions = {photo.id: " ".join(each.text for each in photo.captions) for photo in self._captioned}
        named = _named((captions[photo.id] for photo, _ in boxes), [without])
        return [photo.path for (photo, _), said in zip(boxes, named, strict=True) if not said]

    @cached_property
    def _coco_boxes(self) -> dict[str, list[tuple[Photo, Region]]]:
        return _largest_boxes(read_grounding([self._data / "captions" / "instances_train.json"], Splitting()).photos)

    @cached_property
    def _captioned(self) -> list[Photo]:
        return read_captions([self._data / "captions"], Splitting()).photos

    @cached_property
    def _coco(self) -> list[Photo]:
        return [photo for photo in self._captioned if photo.split == "test"]

    def _model(self, task: str) -> Path:
        return find_saved_model(given, task) if (given := self._models[task]) else default_model(task)

    def _teach(self, model: Path, shots: int) -> Path:
        """From the first `shots` photos of each animal."""
        folder = self._scratch / f"{shots} photos"
        for name in self._names:
            (folder / name).mkdir(parents=True, exist_ok=True)
            for photo in list_media(self._supports / name)[:shots]:
                shutil.copyfile(photo, folder / name / photo.name)
        taught = deixis.teach(folder, models=model, out=self._scratch / "taught")
        for each in taught:
            print(shots, each.word, each.like, each.precision, each.recall, *each.warnings, file=sys.stderr)
        return Path(taught[0].model)

    @staticmethod
    def _records(model: Path, photos: Sequence[Photo]) -> list[Record]:
        siglip = CachedEncoder(ImageTextSettings(**read_card(model)["recipe"]["backbone"]))
        pooled = (
            siglip.towers.features(siglip.patches_of([photo])[0][0], tf.constant(WHOLE), (ALL_OF_IT, *WINDOWS)).numpy()
            for photo in progress("features", photos, unit="photo")
        )
        return [Record(photo, features[0], features[1:]) for photo, features in zip(photos, pooled, strict=True)]


def _largest_boxes(photos: Iterable[Photo]) -> dict[str, list[tuple[Photo, Region]]]:
    """By class, its largest box in each photo, unless that is too small to make out."""
    boxes = defaultdict(list)
    for photo in photos:
        by_size = sorted(photo.regions, key=lambda region: min(region.box[2:]))
        for category, region in {region.category: region for region in by_size}.items():
            if min(region.box[2:]) >= LEAST_SIDE:
                boxes[category].append((photo, region))
    return boxes


def _captions(model: Path, records: Sequence[Record]) -> dict[Id, str]:
    search = ConstrainedSearchSettings(**read_card(model)["recipe"]["search"])
    return ConstrainedGenerator(model / TRAINED_WEIGHTS, search).caption_records(records, len(records))


def _named(texts: Iterable[str], words: Sequence[str]) -> list[set[str]]:
    names = {word: new_concept(word).names for word in words}
    return [{word for word in words if not names[word].isdisjoint(said)} for said in tokenize_all(list(texts))]


def _share(outcomes: Iterable[object]) -> str:
    hits = np.array(list(map(bool, outcomes)))
    return f"{hits.mean():.1%} ({hits.sum()} of {len(hits)})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the sample")
    parser.add_argument("--out", type=Path, required=True, help="the held-out run's folder; the texts go here too")
    parser.add_argument("--caption", type=Path, help="a model to teach in place of the default one")
    parser.add_argument("--refexp", type=Path, help="the same")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--photos", type=int, default=20, help="the most that `lookalikes` tries of each kind")
    arguments = parser.parse_args()
    silence_libraries()
    arguments.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        models = {"caption": arguments.caption, "refexp": arguments.refexp}
        benchmark = Benchmark(arguments.data.absolute(), arguments.out, models, Path(scratch), arguments.photos)
        for part in arguments.only:
            print(getattr(benchmark, part)(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
