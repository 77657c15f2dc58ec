"""Packing what a release left behind, unpacking it, and asking about it through the public interface alone."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
import tarfile
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from tests.end_to_end.commands import deixis


@dataclass(frozen=True)
class Release:
    number: int
    folder: Path
    """Holds its archive, and the answers that it gave."""
    with_paths: tuple[str, ...]
    """Patterns of the files that hold whole paths, besides the runs' artifacts."""

    @property
    def archive(self):
        return self.folder / f"release_{self.number}.tar.xz"

    @property
    def origin(self):
        """Where the archive's files were made."""
        return Path(f"/tmp/deixis-release-{self.number}")

    def pack(self):
        """All in the working folder but `dropped`."""

        def anonymous(member):
            return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

        for events in Path().rglob("events.out.tfevents.*"):  # Their names hold the host's.
            events.rename(events.with_name(".".join([*events.name.split(".")[:4], *events.name.split(".")[-2:]])))
        # By size, so that the copies of a file are near enough to be compressed as one.
        paths = sorted(Path().rglob("*"), key=lambda path: (path.lstat().st_size, path))
        with tarfile.open(self.archive, "w:xz", preset=9) as archive:
            for path in paths:
                if path.parts[0] != "dropped":
                    archive.add(path, recursive=False, filter=anonymous)

    def unpack(self, root):
        """As if the release had worked in `root`, but for runs' artifacts, whose manifests hold the files' sizes."""
        with tarfile.open(self.archive) as archive:
            archive.extractall(root, filter="tar")
        for file in [file for pattern in self.with_paths for file in root.glob(pattern)]:
            file.write_bytes(file.read_bytes().replace(bytes(self.origin), bytes(root)))
        link = root / "labelled/images"
        photos = self.moved(str(link.readlink()), root)
        link.unlink()
        link.symlink_to(photos)
        # A shard is named by a digest of, among other things, its photos' whole paths.
        for digested in json.loads((root / "shard_names.json").read_text()):
            (shard,) = root.glob(f"*/.*-shards/{_shard_name(digested)}")
            shard.rename(shard.with_name(_shard_name(self.moved(digested, root))))
        return root

    def moved(self, text, root):
        return text.replace(str(self.origin), str(root))

    def pin(self, name, content):
        (self.folder / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n")

    def pinned(self, name):
        return read_json(self.folder / f"{name}.json")


def _shard_name(digested):
    return f"{hashlib.sha256(digested.encode()).hexdigest()[:32]}.answers.jsonl"


def with_fixed_times():
    """A run notes its files' times, and an archive may round them."""
    for path in Path().rglob("*"):
        os.utime(path, (1_750_000_000,) * 2)


@contextmanager
def working_in(root):
    with chdir(root), pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEIXIS_CACHE", str(root / "cache"))
        yield root


def read_json(path):
    return json.loads(Path(path).read_text())


def succeed(line):
    """All that a command printed."""
    code, out, err = deixis(*shlex.split(line))
    assert code == 0, err
    return out + err


def request_for(names, photo, phrases, boxes, second_frame):
    """Those inputs of a signature."""
    content = Path(photo).read_bytes()
    inputs = {
        "image_bytes": np.array([content], object),
        "frames_bytes": np.array([[content, Path(second_frame).read_bytes()]], object),
        "num_frames": np.int32([2]),
        "texts": np.array([[phrase.encode() for phrase in phrases]], object),
        "boxes": np.float32([boxes]),
        "nouns": np.array([[b""] * len(boxes)], object),
        "num_boxes": np.int32([len(boxes)]),
        "num_targets": np.int32([2]),
    }
    return {name: inputs[name] for name in names}


def assert_holds(new, old, tolerance=2e-3, where="the answer"):
    """Keys may have been added since, and another processor rounds differently."""
    if isinstance(old, dict):
        assert old.keys() <= new.keys(), where
        if is_estimate := {"value", "low", "high"} <= old.keys():
            # Both releases gave too narrow an interval for a few photos, and none at all if those were all right.
            assert new["low"] <= new["value"] <= new["high"] > new["low"], where
        for key in old.keys() - ({"low", "high"} if is_estimate else set()):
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
