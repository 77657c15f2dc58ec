"""What deixis writes for labelling tools, opened by Datumaro, which is CVAT's importer, and by Label Studio's SDK."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from deixis.api.converting import write_as, write_predictions
from deixis.data.dataset import Box, Dataset, Region
from deixis.data.media.stills import stills_in

TOOLS = os.environ.get("TOOLS_PYTHON", Path(sys.prefix, "tools/bin/python"))
BOXES = {"café 1.jpg": [["hard hat", 10, 20, 30, 40, 0.75], ["<b>", 50, 5, 45, 10, 0.5]], "empty.png": []}


@pytest.mark.parametrize("is_predicted", [True, False])
@pytest.mark.parametrize("to", ["coco", "yolo", "cvat", "label-studio"])
def test_the_tools_find_every_photo_box_and_confidence(tmp_path, to, is_predicted):
    for name in BOXES:
        Image.new("RGB", (100, 80)).save(tmp_path / name)
    photos = []
    for still, boxes in zip(stills_in([tmp_path / name for name in BOXES], 1)[0], BOXES.values(), strict=True):
        regions = (
            Region("", Box(*box), name, confidence=score if is_predicted else None) for name, *box, score in boxes
        )
        photos.append(replace(still.photo, regions=tuple(regions)))
    if is_predicted:
        write_predictions(Dataset(photos), to, tmp_path / "out")
    else:
        write_as(Dataset(photos), to, tmp_path / "out", origin="a test")
    command = [TOOLS, Path(__file__).with_name("open_in_tools.py"), tmp_path / "out", to]
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    read = json.loads(printed, parse_float=lambda text: round(float(text), 2))
    has_scores = is_predicted and to != "yolo"
    assert {name: sorted(some, reverse=True) for name, some in read.items()} == {
        name: [[*box, score if has_scores else None] for *box, score in some] for name, some in BOXES.items()
    }
