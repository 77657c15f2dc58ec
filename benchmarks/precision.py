"""What bfloat16 costs the default model: its export's answers to people's phrases, beside the float32 heads' own."""

import argparse
import os
from collections import defaultdict
from typing import Any

from benchmarks.heads import Heads, add_arguments, photos_of
from deixis.api.asking import model_for
from deixis.core.startup import silence_libraries
from deixis.data.boxes import iou
from deixis.evaluation.metrics.answers import human_questions, locate_all
from deixis.evaluation.metrics.estimates import as_percent, estimate
from deixis.evaluation.tables import Table
from deixis.serving.runtime.queries import ExportedReader

SAME_IOU = 0.9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    arguments = parser.parse_args()
    silence_libraries()
    os.environ["DEIXIS_PRECISION"] = "bfloat16"
    readers, export = Heads(arguments.model), model_for(arguments.model, "refexp", "locate")
    outcomes: dict[str, list[list[Any]]] = defaultdict(lambda: [[], [], []])
    for photo in photos_of(arguments, readers.method.detector):
        both = (readers.of_photo(photo), ExportedReader(export, photo))
        for among_detected, boxes in enumerate(("true", "detected")):
            answers = (locate_all(human_questions(photo), reader, bool(among_detected)) for reader in both)
            for exact, rounded in zip(*answers, strict=True):
                is_same = iou(exact.ranked[0], rounded.ranked[0])[0, 0] >= SAME_IOU
                for column, value in zip(outcomes[boxes], (exact.is_right(), rounded.is_right(), is_same), strict=True):
                    column.append((photo.id, value))
    rows = [[boxes, *map(as_percent, map(estimate, each)), str(len(each[0]))] for boxes, each in outcomes.items()]
    print(Table(f"Precision@1 on {arguments.split}", ["boxes", "float32", "bfloat16", "same box", "phrases"], rows))


if __name__ == "__main__":
    main()
