"""Runs the commands of the README and the docs as they are written, from the wheel, with the default models."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.request import urlopen

import pytest

from deixis.data.formats.tabular import write_csv
from deixis.data.reading.sources import read_grounding
from deixis.data.splitting.splits import Splitting
from deixis.demo.datasets import write_caption_data, write_refexp_data, write_yolo_data
from tests.data.test_caption_data import make_clip
from tests.pages import INDEX, ROOT, commands, links
from tests.wheel import build_wheel

GUIDES = [page for page, _ in links(INDEX) if page.parent.name == "how-to"]
"""In the index's order, in which a page needs only what earlier ones made."""
WRITTEN_BY = ("--out", "--plot", "--write", "--coco", "--csv")
NOT_AT_HAND = ("gs://", "REGISTRY", "ratings/", "runs/site")


def is_run_here(words):
    """Of the recipes only one is, since the rest need real data."""
    is_long = words[:2] == ("deixis", "run") and "runs/shelves" not in words
    is_at_hand = not any(mark in word for word in words for mark in NOT_AT_HAND)
    return words[0] in ("deixis", "curl") and is_at_hand and not is_long


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The folder of a new environment's commands."""
    folder = tmp_path_factory.mktemp("installed")
    uv = Path(sys.executable).with_name("uv")
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder / "venv"], check=True)
    install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", folder / "venv"]
    subprocess.run([*install, f"{build_wheel(folder)}[onnx,kfp]"], check=True)
    return folder / "venv/bin"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Drawn scenes under the names that the docs use."""
    home = tmp_path_factory.mktemp("home")
    photo, _ = write_refexp_data(home / "refer", {"train": 10, "val": 3, "test": 3})
    (home / "refer/toys").rename(home / "refer/refcoco")
    shutil.copy(home / "refer/refcoco/instances.json", home)
    photos = read_grounding([home / "refer"], Splitting()).photos
    rows = [[p.path, *region.box, said.text] for p in photos for region in p.regions for said in region.sentences]
    write_csv(home / "shelves.csv", ["image", "x", "y", "width", "height", "text"], rows)
    star = write_caption_data(home, {"train": 3, "val": 1, "test": 4}, sentences=0, examples=5)
    shutil.copytree(home / "objects/star", home / "photos/otter")
    shutil.copytree(home / "captions/images", home / "photos/red panda")
    shutil.copytree(home / "captions/images", home / "holiday")
    shutil.copytree(photo.parent, home / "photos", dirs_exist_ok=True)
    shutil.copy(star, home / "zoo.jpg")
    shutil.copy(write_yolo_data(home / "toys", {"train": 10, "val": 3, "test": 3}), home / "photo.jpg")
    write_yolo_data(home / "more-toys", {"train": 4, "val": 2})
    make_clip(home / "clip.mp4", 3)
    return home


def follow(page, programs, home):
    """A page's servers run until its last command is done."""
    environment = os.environ | {"BROWSER": "true", "NO_PROXY": "localhost", "PATH": f"{programs}:{os.environ['PATH']}"}
    options = {"cwd": home, "text": True, "env": environment, "stdout": subprocess.PIPE}
    with ExitStack() as servers:
        for words in filter(is_run_here, commands(page)):
            print("\n$", *words, flush=True)
            if words[1] in ("serve", "ui"):
                server = servers.enter_context(subprocess.Popen(words, **options))
                servers.callback(server.terminate)
                address = server.stdout.readline().split()[-1]
                assert urlopen(address).read() if words[1] == "ui" else "://127.0.0.1:850" in address
                continue
            if words[1] == "rollback":
                shutil.copytree(home / words[2] / "serving/refexp/1", home / words[2] / "serving/refexp/2")
            result = subprocess.run(words, stderr=subprocess.PIPE, check=False, **options)
            print(result.stdout[:5_000] + result.stderr, flush=True)
            assert (result.returncode, "Traceback" in result.stderr) == (0, False)
            assert words[0] != "curl" or "error" not in json.loads(result.stdout)
            assert all((home / words[words.index(flag) + 1]).exists() for flag in WRITTEN_BY if flag in words)


def test_the_readme(programs, home):
    follow(ROOT / "README.md", programs, home)


def test_the_guides(programs, home):
    for page in GUIDES:
        follow(page, programs, home)
