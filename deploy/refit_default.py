"""Refits the default model to a new parser or executor: `python -m deploy.refit_default DATA...`.

Its listeners and probes stay. Its other weights are fitted on each data set's `val`, and the card scored on the first.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from benchmarks.heads import Heads, photos_of
from deixis.api.defaults import shipped_model
from deixis.components.artifacts import TrainedModel
from deixis.components.exporter import card_markdown
from deixis.components.refexp.fusion import fit_on_val
from deixis.components.refexp.phrases import PhraseSettings, with_made_up_phrases
from deixis.core.files import digest_of, file_digest
from deixis.core.progress import progress
from deixis.data.dataset import Photo
from deixis.data.stored.records import Record
from deixis.models.refexp.grounding.settings import FitSettings
from deixis.serving.export.card import TRAINED_WEIGHTS, read_card, write_card


class CachedRecords:
    """Stands in for a run's `Records`, from the feature cache."""

    def __init__(self, heads: Heads, photos: dict[str, list[Photo]]) -> None:
        self._heads, self._photos = heads, photos

    def read(self, split: str, label: str) -> Iterator[Record]:
        return map(self._heads.record_of, progress(label, self._photos[split], unit="photo"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--no-card", action="store_true", help="only fit, which takes a third of the time")
    arguments, model, heads = parser.parse_args(), shipped_model("refexp"), Heads("default")
    card, trained, method = read_card(model), TrainedModel(model / TRAINED_WEIGHTS), heads.method

    def photos(data: Path, split: str) -> list[Photo]:
        given = list(photos_of(argparse.Namespace(data=data, split=split), method.detector))
        return list(with_made_up_phrases(lambda: given, PhraseSettings(**card["recipe"]["phrases"])))

    val = [photos(data, "val") for data in arguments.data]
    records = CachedRecords(heads, {"val": [photo for some in val for photo in some]})
    recipe = card["recipe"]
    fit = FitSettings(made_phrases=recipe["composition"]["made_phrases"], absent_share=recipe["mixing"]["absent_share"])
    fit_on_val(trained, records, method, fit)
    if arguments.no_card:
        return
    summary = method.score(
        trained, CachedRecords(heads, {"val": val[0], "test": photos(arguments.data[0], "test")}), None
    )
    card |= method.card(trained) | {name: summary[name] for name in ("val_score", "val_digest", "scores")}
    card["id"] = digest_of(*map(file_digest, sorted(trained.path.iterdir())))
    write_card(model, card, card_markdown(card, method))


if __name__ == "__main__":
    main()
