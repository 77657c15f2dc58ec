"""Plants faults in the sample and looks for them with `audit`. On `val` it also prints the thresholds to use.

Answers are kept in `--out`, so that a second run with other thresholds loads no model.
"""

import argparse
import json
import random
import statistics
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from deixis.api.asking import model_with
from deixis.beam_jobs.labelling import Answered, CheckSentences, run_bulk
from deixis.core.startup import silence_libraries
from deixis.core.storage import absolute, make_folder
from deixis.data.boxes import iou
from deixis.data.dataset import Photo, Sentence
from deixis.data.reading.sources import read_grounding
from deixis.data.splitting.splits import ALL_TRAIN
from deixis.evaluation.metrics import checks
from deixis.evaluation.metrics.checks import FALSE_ALARMS, FINE, NO_RIVAL, Thresholds, audit_verdict, box_verdict
from deixis.evaluation.metrics.estimates import as_percent, auroc, estimate

Result = tuple[dict[str, Any], dict[str, bool]]
"""The figures, and whether each target is met."""

MIN_CAUGHT, MIN_AUROC = 0.85, 0.95
SPOILT_SHARE, DRAWS = 0.05, 5
FOUND_IOU = 0.3
"""A hint at a missing box need only point at the object."""
DOMAINS = ("aquarium", "blood", "chess")
MOVED = "moved"


def photos_of(folder: Path, split: str) -> list[Photo]:
    return [photo for photo in read_grounding([folder], ALL_TRAIN).photos if photo.split == split]


def with_moved_phrases(photos: list[Photo]) -> list[Photo]:
    """Each described object keeps one of its phrases, and gains one from any object of another photo."""
    draw = random.Random(0)
    said = [(photo.id, each.text) for photo in photos for region in photo.regions for each in region.sentences]

    def sentences(photo: Photo, own: tuple[Sentence, ...]) -> tuple[Sentence, ...]:
        foreign = draw.choice([text for source, text in said if source != photo.id])
        return draw.choice(own), Sentence(MOVED, foreign, MOVED)

    return [
        replace(p, regions=tuple(replace(r, sentences=r.sentences and sentences(p, r.sentences)) for r in p.regions))
        for p in photos
    ]


def phrases(options: argparse.Namespace) -> Result:
    """Moves people's phrases to other photos."""
    photos = with_moved_phrases(photos_of(options.data / "refexp", options.split))
    photos = random.Random(0).sample(photos, len(photos))[: options.photos]
    make_folder(folder := absolute(options.out) / f"phrases-{options.split}")
    answers = run_bulk(CheckSentences(model_with("locate", options.model)), photos, folder, ())
    heard = [
        check
        for each in answers
        if isinstance(each, Answered)
        for check, unread in zip(checks.checks_of(*each[:4]), each.unread_words(), strict=True)
        if unread is None
    ]
    moved, sound = ([each for each in heard if (each.sentence.source == MOVED) == side] for side in (True, False))

    figures: dict[str, Any] = {"photos": len(photos), "untouched and moved, each": len(sound)}
    thresholds = None
    if options.split == "val":
        doubt = float(np.quantile([each.doubt for each in sound], 1 - FALSE_ALARMS.doubt))
        passed = [each.ambiguity if each.doubt < doubt else 0.0 for each in sound]
        thresholds = Thresholds(round(doubt, 3), round(float(np.quantile(passed, 1 - FALSE_ALARMS.ambiguity)), 3))
        figures[f"set {'WITH' if sound[0].fits else 'WITHOUT'}_FITS in {checks.__name__} to"] = repr(thresholds)
    shares = {}
    for name, some in (("untouched", sound), ("moved", moved)):
        verdicts = [audit_verdict(each, thresholds) for each in some]
        flagged = estimate((each.photo.id, v not in (FINE, NO_RIVAL)) for each, v in zip(some, verdicts, strict=True))
        figures[name] = {"flagged": as_percent(flagged), **Counter(verdicts)}
        shares[name] = flagged["value"] if flagged else 0.0
    doubts = [[each.doubt for each in some] for some in (moved, sound)]
    caught = float(np.mean(np.greater(doubts[0], np.quantile(doubts[1], 1 - sum(FALSE_ALARMS)))))
    figures |= {"AUROC": round(auroc(*doubts), 3), "caught at exactly a tenth of the untouched": round(caught, 3)}
    return figures, {f"{MIN_CAUGHT:.0%} caught": min(caught, shares["moved"]) >= MIN_CAUGHT}


def classes(options: argparse.Namespace) -> Result:
    """Swaps a twentieth of the classes, and removes as many boxes. The probes learn from that one split alone."""
    silence_libraries()
    from deixis.beam_jobs.auditing import PlainViews
    from deixis.models.auditing.suspects import find_suspects
    from deixis.models.detectors.dense.settings import DenseSettings

    figures: dict[str, Any] = {}
    sound_doubts = []
    for domain in DOMAINS:
        photos = photos_of(options.data / "domains" / domain, options.split)
        features = PlainViews(photos, DenseSettings()).features
        regions = [region for photo in photos for region in photo.regions]
        names = sorted({region.category for region in regions})
        areas, shares = [], {name: [] for name in ("swapped caught", "sound flagged", "removed found", "others asked")}
        for draw in map(random.Random, range(options.draws)):
            count = round(SPOILT_SHARE * len(regions))
            spoilt = draw.sample(regions, 2 * count)
            swapped = {r.id: draw.choice([name for name in names if name != r.category]) for r in spoilt[:count]}
            removed = {photo.id: [r.box for r in photo.regions if r in spoilt[count:]] for photo in photos}
            kept = (
                [replace(r, category=swapped.get(r.id, r.category)) for r in p.regions if r not in spoilt[count:]]
                for p in photos
            )
            found = find_suspects(
                [replace(p, regions=tuple(some)) for p, some in zip(photos, kept, strict=True)], features
            )

            wrong, sound = (
                [e.doubt for e in found if e.region and (e.region.id in swapped) == side] for side in (True, False)
            )
            areas.append(auroc(wrong, sound))
            sound_doubts += sound
            shares["swapped caught"] += [box_verdict(doubt, True) != FINE for doubt in wrong]
            shares["sound flagged"] += [box_verdict(doubt, True) != FINE for doubt in sound]
            hints = [(e, iou(e.box, removed[e.photo.id])[0] >= FOUND_IOU) for e in found if not e.region]
            shown = [(each, hits) for each, hits in hints if box_verdict(each.doubt, False)]
            hit = {(each.photo.id, index) for each, hits in shown for index in np.flatnonzero(hits)}
            shares["removed found"].append(len(hit) / count)
            shares["others asked"].append(sum(not hits.any() for _, hits in shown) / len(regions))
        figures[domain] = {"photos": len(photos), "boxes": len(regions), "AUROC": round(statistics.mean(areas), 3)}
        figures[domain] |= {name: f"{np.mean(values):.1%}" for name, values in shares.items()}
    targets = {f"an AUROC of {MIN_AUROC} on {name}": figures[name]["AUROC"] >= MIN_AUROC for name in DOMAINS}
    if options.split == "val":
        chosen = round(float(np.quantile(sound_doubts, 1 - checks.BOX_FALSE_ALARMS)), 2)
        figures[f"set WRONG_CLASS_FROM in {checks.__name__} to"] = chosen
    return figures, targets


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("phrases", "classes"))
    parser.add_argument("--data", type=Path, required=True, help="the folder with refexp/ and domains/")
    parser.add_argument("--out", type=Path, default=Path("work"), help="a folder to work in")
    parser.add_argument("--split", choices=("val", "test"), default="test")
    parser.add_argument("--model", help="for phrases (default: the default model)")
    parser.add_argument("--photos", type=int, help="for phrases: only so many, at random")
    parser.add_argument("--draws", type=int, default=DRAWS, help="for classes: how often to plant faults afresh")
    options = parser.parse_args()

    figures, targets = {"phrases": phrases, "classes": classes}[options.measure](options)
    missed = [target for target, is_met in targets.items() if not is_met]
    print(json.dumps({**figures, "missed": missed}, indent=1, ensure_ascii=False))
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
