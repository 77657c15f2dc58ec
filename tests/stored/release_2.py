"""What is in the archive of release 2, whose files are of format 1 as well."""

from pathlib import Path

from tests.stored import releases

RELEASE = releases.Release(
    2,
    Path(__file__).parent / "v1" / "release_2",
    with_paths=("pipelines/*", "*/.*-shards/*", "audited*/audit.csv", "audited*/metrics.json"),
)
MODELS = {
    "classes": "runs/classes/serving/refexp/1",
    "sentences": "runs/sentences/serving/refexp/1",
    "composed": "models/composed/1",
}
TAUGHT = "runs/sentences/serving/refexp/2"
"""The version that was taught "comet"."""
PHOTO = "shelf.png"
SHELF = [("RB", (20, 60, 44, 44)), ("Kites", (85, 120, 60, 60)), ("RB", (160, 40, 70, 70)), ("RB", (250, 140, 50, 50))]
BOXES = [box for _, box in SHELF]
PHRASES = ["the kite", "the second ball from the right", "all the balls", "the westernmost toy", "the wombat"]
LABEL = "label toys/images/val --boxes toys --model runs/classes --per-box 2"
AUDIT = "audit --data sentences --split val --model runs/sentences"
EDITED_PHRASE = "the one that was typed in"

_DETECTOR = "--set detector.weights=networks/dinov2 --set stock_detector=null --set detector.grid=8"
TRAIN_OPTIONS = f"{_DETECTOR} --set detector.views=1 --set detector.steps=300"
_TRAINING = "{epochs: 1, steps_per_epoch: 100, batch_size: 8, learning_rate: 0.01}"
_LEARNT = {
    "backbone.weights": "networks/siglip",
    "listener": "{members: 2, width: 8, rounds: 1}",
    "speaker.width": 8,
    "listener_training": _TRAINING,
    "speaker_training": _TRAINING,
    "choice.beam_width": 2,
    "composition.made_phrases": 2,
    "composition.open_detector": "{weights: networks/owl, side: 96}",
}
TRAIN_CLASSES = f"train toys --names names.yaml {TRAIN_OPTIONS}"
SENTENCES_OPTIONS = f"{TRAIN_OPTIONS} " + " ".join(f"--set 'sentences.{k}={v}'" for k, v in _LEARNT.items())
COMPOSED_OPTIONS = "--set detector=null " + " ".join(f"--set '{k}={v}'" for k, v in _LEARNT.items())


def request_for(names):
    return releases.request_for(names, PHOTO, PHRASES, BOXES, second_frame=PHOTO)
