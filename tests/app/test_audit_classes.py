import random

import numpy as np
import pytest

from deixis.api.auditing import audit
from deixis.core.errors import DeixisError
from deixis.data.boxes import iou
from deixis.data.media.pixels import read_pixels
from deixis.models.auditing.probe import CrossValidatedProbe
from deixis.models.detectors.dense.cached import CachedViews
from deixis.models.detectors.dense.views import PIXEL_CHANNELS
from tests.app.colour_world import PALETTE, SIZE, SLOTS, draw
from tests.app.test_labelling import rows_of


def test_a_fold_is_judged_by_a_ridge_regression_on_the_others():
    chance = np.random.default_rng(0)
    inputs, targets = 3 + chance.normal(size=(3, 20, 4)), chance.normal(size=(3, 20, 2))
    probe = CrossValidatedProbe(3, 4, 2, penalty=0.5)
    for fold in range(3):
        probe.add(fold, inputs[fold], targets[fold])
    probe.fit()
    x, y, penalty = inputs[1:].reshape(-1, 4), targets[1:].reshape(-1, 2), 0.5 * inputs.var(axis=(0, 1)).sum()
    stacked = np.vstack([x - x.mean(axis=0), np.sqrt(penalty) * np.eye(4)])
    weights = np.linalg.lstsq(stacked, np.vstack([y - y.mean(axis=0), np.zeros((4, 2))]))[0]
    expected = (inputs[0] - x.mean(axis=0)) @ weights + y.mean(axis=0)
    np.testing.assert_allclose(probe.predict(0, inputs[0]), expected, atol=2e-3)


@pytest.fixture
def yolo(tmp_path, monkeypatch):
    """Twelve photos. In 3.png the second box has the wrong class, and 7.png lacks its last.

    A cell's features are the shares of each colour around it.
    """

    def features(_, photo, view):
        shows = (read_pixels(photo).numpy()[:, :, None] == list(PALETTE.values())).all(axis=3)
        shares = 64 * shows.reshape(8, 10, 16, 10, 4).mean(axis=(1, 3))
        around = sum(np.roll(shares, (y, x), (0, 1)) for y in (-1, 0, 1) for x in (-1, 0, 1)) / 9
        return [np.pad(np.dstack([shares, around]), [(0, 0), (0, 0), (8, PIXEL_CHANNELS)]).astype(np.int8)]

    monkeypatch.setattr(CachedViews, "features", features)
    scenes = random.Random(0).sample([(a, b, c) for a in range(3) for b in range(3) for c in range(3)], 12)
    for number, kinds in enumerate(scenes):
        draw(tmp_path / f"data/{number}.png", *(list(PALETTE)[kind] for kind in kinds))
        given = [kinds[0], (kinds[1] + (number == 3)) % 3, kinds[2]][: 2 if number == 7 else 3]
        boxes = [np.divide([x + w / 2, y + h / 2, w, h], SIZE * 2) for x, y, w, h in SLOTS]
        np.savetxt(tmp_path / f"data/{number}.txt", [[k, *box] for k, box in zip(given, boxes, strict=False)], "%g")
    (tmp_path / "data/classes.txt").write_text("red\ngreen\nblue")
    return tmp_path / "data", scenes


def test_a_wrong_class_and_a_missing_box_are_found_with_their_files(yolo, tmp_path):
    (data, scenes), names = yolo, list(PALETTE)
    result = audit(data, tmp_path / "out")
    assert result.verdicts == {"fine": 34, "wrong class": 1, "missing box": 1}
    missing, wrong = sorted(result.flagged, key=lambda row: row.verdict)
    assert (wrong.file, wrong.line, wrong.other_class) == (str(data / "3.txt"), 2, names[scenes[3][1]])
    assert (missing.file, missing.other_class) == (str(data / "7.txt"), names[scenes[7][2]])
    assert iou(missing.box, SLOTS[2])[0, 0] > 0.5
    assert [row["verdict"] for row in rows_of(tmp_path / "out/audit.csv")] == [row.verdict for row in result.rows]
    assert 'class="verdict warned"' in result.report.read_text()


def test_what_can_not_be_audited_is_said(yolo, tmp_path):
    data, _ = yolo
    for options, message in [({"model": "runs/x"}, "no phrases for --model"), ({"split": "test"}, "no photos in its")]:
        with pytest.raises(DeixisError, match=message):
            audit(data, tmp_path / "out", **options)
    for path in data.glob("[0-9]*.txt"):
        path.write_text("".join(f"0{line[1:]}\n" for line in path.read_text().splitlines()))
    assert audit(data, tmp_path / "out").verdicts == {"unchecked": 35, "missing box": 1}
    for path in sorted(data.glob("[0-9]*.txt"))[4:]:
        path.write_text("")
    with pytest.raises(DeixisError, match="needs 5 or more"):
        audit(data, tmp_path / "out")
