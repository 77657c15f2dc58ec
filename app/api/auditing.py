"""Ranking a data set's phrases by how likely each is to be ambiguous, or attached to the wrong box."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from deixis.api.asking import model_with
from deixis.api.bulk import Summary, workspace
from deixis.beam_jobs.labelling import CheckSentences
from deixis.core.errors import DeixisError
from deixis.data.dataset import Dataset, Split
from deixis.data.sources import read_grounding
from deixis.data.splits import ALL_TRAIN
from deixis.data.tabular import write_csv
from deixis.evaluation.metrics.checks import AMBIGUOUS, WRONG_BOX, Check, audit_verdict, checks_of
from deixis.evaluation.reports.checks import COLUMNS, LEGEND, check_card, check_row, verdicts_table
from deixis.evaluation.reports.page import Gallery


def audit(
    data: Sequence[Path],
    out: Path,
    *,
    split: Split | None,
    model: str | None,
    top: int,
    beam_options: Sequence[str] = (),
) -> Summary:
    """Every phrase goes into `audit.csv`, the most doubtful first, and the `top` of each fault into the report."""
    job = CheckSentences(model_with("locate", model))
    with workspace(out, "audit", beam_options) as space:
        checks = [check for answered in space.run(job, _described(data, split)) for check in checks_of(*answered)]
        checks.sort(key=lambda check: -check.doubt)
        rows = (
            [*check_row(each, each.photo.path, audit_verdict(each)), each.sentence.id, each.sentence.source, each.doubt]
            for each in checks
        )
        write_csv(space.folder / "audit.csv", [*COLUMNS, "sentence_id", "source", "doubt"], rows)
        counts = Counter(map(audit_verdict, checks))
        return space.report(
            "deixis audit",
            f"Of {len(checks):,} phrases, {counts[WRONG_BOX]:,} seem to mean another box and {counts[AMBIGUOUS]:,} "
            "seem ambiguous. That is a model's view, so look before changing any. audit.csv ranks them all.",
            verdicts_table("Phrases", counts) if counts else None,
            [
                _gallery("Another box fits better", WRONG_BOX, checks, top),
                _gallery("Ambiguous", AMBIGUOUS, checks, top),
            ],
            settings={"data": list(map(str, data)), "split": split or "all", "model": job.model.reference},
            figures={"phrases": len(checks), "verdicts": counts},
        )


def _described(data: Sequence[Path], split: Split | None) -> Dataset:
    """No split is drawn and no leak is mended, so that every sentence is looked at."""
    dataset = read_grounding(data, replace(ALL_TRAIN, keep_leaks=True))
    described = [photo for photo in dataset.photos if any(region.sentences for region in photo.regions)]
    chosen = [photo for photo in described if split in (None, photo.split)]
    if dataset.photos and not chosen:
        mend = f"in its {split} split. Leave --split out" if described else "to audit. `deixis label` writes some"
        raise DeixisError(f"{data[0]} has no phrases {mend}.")
    return replace(dataset, photos=chosen)


def _gallery(title: str, verdict: str, ranked: Sequence[Check], top: int) -> Gallery:
    found = [(rank, check) for rank, check in enumerate(ranked, 1) if audit_verdict(check) == verdict]
    cards = [check_card(check, verdict, ("rank", f"{rank:,}")) for rank, check in found[:top]]
    return Gallery(title, cards, f"The {len(cards):,} most doubtful of {len(found):,}. {LEGEND}")
