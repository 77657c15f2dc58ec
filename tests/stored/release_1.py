"""Unpacking what release 1 left behind, and asking about it through the public interface alone."""

import hashlib
import json
import subprocess
import sys
import tarfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

STORED = Path(__file__).parent / "v1"
ARCHIVE = STORED / "release_1.tar.xz"
ORIGIN = Path("/tmp/deixis-release-1")
"""Where the archive's files were made."""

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


def unpack(root):
    """As if release 1 had worked in `root`, but for the runs' artifacts, whose manifests hold the files' sizes."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(root, filter="tar")
    shards = root / "labelled/.label-shards"
    for file in [*root.glob("pipelines/*"), *root.glob("recipes/*"), *shards.iterdir()]:
        file.write_text(moved(file.read_text(), root))
    (root / "labelled/images").unlink()
    (root / "labelled/images").symlink_to(root / "data/refexp/images")
    # A shard is named by a digest of, among other things, its photos' whole paths.
    for digested in json.loads((root / "shard_names.json").read_text()):
        (shards / shard_name(digested)).rename(shards / shard_name(moved(digested, root)))
    return root


def moved(text, root):
    return text.replace(str(ORIGIN), str(root))


def shard_name(digested):
    return f"{hashlib.sha256(digested.encode()).hexdigest()[:32]}.answers.jsonl"


def pinned(name):
    return json.loads((STORED / f"{name}.json").read_text())


def assert_holds(new, old, tolerance=2e-3, where="the answer"):
    """Keys may have been added since, and another processor rounds differently."""
    if isinstance(old, dict):
        assert old.keys() <= new.keys(), where
        for key in old:
            assert_holds(new[key], old[key], tolerance, f"{where}/{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for index, pair in enumerate(zip(new, old, strict=True)):
            assert_holds(*pair, tolerance, f"{where}/{index}")
    else:
        assert new == (pytest.approx(old, rel=tolerance, abs=tolerance) if isinstance(old, float) else old), where


def signatures_of(model):
    """Each tensor's type and shape, as TF Serving reads them."""
    from tensorflow import as_dtype
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    def described(tensors):
        return {
            name: f"{as_dtype(each.dtype).name} {[dimension.size for dimension in each.tensor_shape.dim]}"
            for name, each in sorted(tensors.items())
        }

    (graph,) = SavedModel.FromString(Path(model, "saved_model.pb").read_bytes()).meta_graphs
    return {
        name: {"inputs": described(each.inputs), "outputs": described(each.outputs)}
        for name, each in sorted(graph.signature_def.items())
        if not name.startswith("__")
    }


def request_for(names):
    photo = Path(PHOTO).read_bytes()
    inputs = {
        "image_bytes": np.array([photo], object),
        "frames_bytes": np.array([[photo, Path("data/refexp/images/0000.jpg").read_bytes()]], object),
        "num_frames": np.int32([2]),
        "texts": np.array([[phrase.encode() for phrase in PHRASES]], object),
        "boxes": np.float32([BOXES]),
        "num_boxes": np.int32([len(BOXES)]),
        "num_targets": np.int32([2]),
    }
    return {name: inputs[name] for name in names}


def plain(outputs):
    return json.loads(json.dumps({name: each.tolist() for name, each in sorted(outputs.items())}, default=bytes.decode))


@contextmanager
def serving(*folders):
    """Yields HOST:PORT for gRPC, and the REST address."""
    command = [sys.executable, "-m", "deixis.cli", "serve", *folders, "--builtin", "--port", "0", "--rest-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            grpc, rest = (server.stdout.readline().strip() for _ in range(2))
            assert rest, "The server did not start."
            yield grpc.removeprefix("grpc://"), rest
        finally:
            server.kill()
