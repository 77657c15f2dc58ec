"""What is in the archive of release 1."""

from pathlib import Path

from tests.stored import releases

RELEASE = releases.Release(
    1, Path(__file__).parent / "v1", with_paths=("pipelines/*", "recipes/*", "labelled/.label-shards/*")
)
MODELS = {
    "pragmatic": "runs/pragmatic/serving/refexp/1",
    "constrained": "runs/constrained/serving/caption/1",
    "mmi": "models/mmi/1",
    "dcc": "models/dcc/1",
}
PHOTO = "data/refexp/images/0011.jpg"
BOXES = [[10, 60, 90, 120], [115, 40, 90, 150], [220, 60, 90, 120]]
PHRASES = ["the red ball on the left", "the wombat"]
LABEL = "label data/refexp/images --model runs/pragmatic --boxes data/refexp/toys/instances.json --min-chance 0.3"


def request_for(names):
    return releases.request_for(names, PHOTO, PHRASES, BOXES, second_frame="data/refexp/images/0000.jpg")
