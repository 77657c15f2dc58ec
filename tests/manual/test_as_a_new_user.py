"""Runs the commands of the README and the docs as they are written, from the wheel, with the default models."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.request import urlopen

import pytest

from deixis.data.sources import read_grounding
from deixis.data.splits import Splitting
from deixis.data.tabular import write_csv
from deixis.demo.datasets import write_caption_data, write_refexp_data, write_yolo_data
from tests.data.test_caption_data import make_clip
from tests.pages import commands
from tests.wheel import build_wheel

WRITTEN_BY = ("--out", "--plot", "--write", "--coco")
NOT_AT_HAND = ("gs://", "REGISTRY", "ratings/")


def is_run_here(words):
    """Of the recipes only one is, and its model stands in for those of the others."""
    is_long = words[0] == "run" and "runs/shelves" not in words
    return not is_long and not any(mark in word for word in words for mark in NOT_AT_HAND)


@pytest.fixture
def deixis(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    uv = Path(sys.executable).with_name("uv")
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder / "venv"], check=True)
    install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", folder / "venv", build_wheel(folder)]
    subprocess.run(install, check=True)
    return folder / "venv/bin/deixis"


@pytest.fixture
def home(tmp_path):
    """Drawn scenes under the names that the docs use."""
    photo, _ = write_refexp_data(tmp_path / "refer", {"train": 10, "val": 3, "test": 3})
    (tmp_path / "refer/toys").rename(tmp_path / "refer/refcoco")
    shutil.copytree(tmp_path / "refer", tmp_path / "google_refexp")
    shutil.copy(tmp_path / "refer/refcoco/instances.json", tmp_path)
    photos = read_grounding([tmp_path / "refer"], Splitting()).photos
    rows = [[p.path, *region.box, said.text] for p in photos for region in p.regions for said in region.sentences]
    write_csv(tmp_path / "shelves.csv", ["image", "x", "y", "width", "height", "text"], rows)
    star = write_caption_data(tmp_path, {"train": 3, "val": 1, "test": 4}, sentences=0, examples=5)
    shutil.copytree(tmp_path / "objects/star", tmp_path / "photos/otter")
    shutil.copytree(tmp_path / "captions/images", tmp_path / "photos/red panda")
    shutil.copytree(tmp_path / "captions/images", tmp_path / "holiday")
    shutil.copytree(photo.parent, tmp_path / "photos", dirs_exist_ok=True)
    shutil.copy(photo, tmp_path / "photo.jpg")
    shutil.copy(star, tmp_path / "zoo.jpg")
    write_yolo_data(tmp_path / "chess", {"train": 10, "val": 3, "test": 3})
    write_yolo_data(tmp_path / "more-pieces", {"train": 4, "val": 2})
    make_clip(tmp_path / "clip.mp4", 3)
    return tmp_path


def prepare(words, home):
    """What the docs take to be there from elsewhere."""
    stand_ins = {"runs/small": "runs/shelves", "runs/fast": "my-models/refexp", "theirs.json": "boxes.json"}
    stand_ins |= dict.fromkeys(("runs/zoo", "runs/dcc"), "my-models/caption")
    for name in stand_ins.keys() & words:
        if not (home / name).exists():
            (home / name).symlink_to(home / stand_ins[name])
    if words[0] == "rollback":
        shutil.copytree(home / "runs/shelves/serving/refexp/1", home / "runs/shelves/serving/refexp/2")


def test_the_manual_works_as_written(deixis, home):
    options = {"cwd": home, "text": True, "env": os.environ | {"BROWSER": "true"}, "stdout": subprocess.PIPE}
    with ExitStack() as servers:
        calls = sorted(filter(is_run_here, commands("deixis")), key=lambda words: words[0] not in ("train", "run"))
        for words in calls:
            print("\n$ deixis", *words, flush=True)
            prepare(words, home)
            if words[0] in ("serve", "ui"):
                server = servers.enter_context(subprocess.Popen([deixis, *words], **options))
                servers.callback(server.terminate)
                address = server.stdout.readline().split()[-1]
                assert address.startswith("grpc://127.0.0.1:") if words[0] == "serve" else urlopen(address).read()
                continue
            result = subprocess.run([deixis, *words], stderr=subprocess.PIPE, check=False, **options)
            print(result.stdout + result.stderr, flush=True)
            assert (result.returncode, "Traceback" in result.stderr) == (0, False)
            assert all((home / words[words.index(flag) + 1]).exists() for flag in WRITTEN_BY if flag in words)
