"""Real stages on drawn scenes, with a tiny encoder, whose folders are moved between runs."""

import json
import shutil
from pathlib import Path

import pytest

from deixis.components.artifacts import Scores
from deixis.components.examples import DataSettings, ExampleGen, FolderGen
from deixis.components.features import FeatureGen
from deixis.components.stage import Stage
from deixis.core.files import file_digest, write_stored
from deixis.core.places import MANIFEST, relative_to, resolver
from deixis.core.storage import copy_folder, location
from deixis.demo.datasets import write_refexp_data
from deixis.models.encoders.settings import ImageTextSettings
from deixis.pipeline import local_runner
from deixis.pipeline.local_runner import LocalRunner
from tests.models.tiny_siglip import tiny_siglip


class Shown(Stage[Scores]):
    produces = Scores
    records: FeatureGen

    def run(self, context, output):
        output.write_summary(examples=[record.photo.path for record in context.get(self.records).read("val")])


@pytest.fixture(autouse=True)
def ran(monkeypatch):
    names, execute = [], LocalRunner._execute

    def spy(self, stage, *arguments, **options):
        names.append(stage.name)
        return execute(self, stage, *arguments, **options)

    monkeypatch.setattr(local_runner, "code_version", lambda *_: "")
    monkeypatch.setattr(LocalRunner, "_execute", spy)
    return names


def graph(data, weights):
    examples = ExampleGen(task="refexp", paths=(data,), settings=DataSettings(max_lost_share=0.5))
    backbone = ImageTextSettings(weights=str(weights))
    return Shown(records=FeatureGen(examples=examples, backbone=backbone, max_lost_share=0.5))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    write_refexp_data(folder / "data", {"train": 3, "val": 2})
    min((folder / "data").rglob("*.jpg")).unlink()
    tiny_siglip(folder / "siglip")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local_runner, "code_version", lambda *_: "")
        LocalRunner(folder / "run").run(graph(folder / "data", folder / "siglip"))
    return folder


def assert_leads_to_photos(run, data, weights):
    runner, last = LocalRunner(run), graph(data, weights)
    shown, records = runner.run(last).summary["examples"], runner.artifact(last.records)
    listed = [photo.path for photo in runner.artifact(last.records.examples).photos("val")]
    assert shown == listed == [record.photo.path for record in records.read("val")] != []
    assert all(path.startswith(f"{data}/") and location(path).is_file() for path in shown)
    assert [problem.where.startswith(f"{data}/") for problem in records.problems] == [True]
    return runner


def stage_files(project):
    files = (file for file in project.glob("run/artifacts/*/*/*") if file.is_file() and file.name != MANIFEST)
    return {file.relative_to(project): file_digest(file) for file in files}


@pytest.mark.parametrize("name", ["moved", 'mes "données", (2)'])
def test_a_project_that_moved_is_up_to_date_and_leads_to_its_photos(finished, tmp_path, ran, name):
    project = shutil.copytree(finished, tmp_path / name)
    for place in (project, tmp_path / "again"):
        project = project.rename(place)
        assert_leads_to_photos(project / "run", project / "data", project / "siglip")
    assert ran == []
    assert stage_files(project) == stage_files(finished) != {}


@pytest.mark.parametrize(("name", "copy"), [("renamed", shutil.copy2), ("data", shutil.copyfile)])
def test_data_with_another_name_or_other_times_is_only_read_again(finished, tmp_path, ran, name, copy):
    shutil.copytree(finished / "run", tmp_path / "run", copy_function=shutil.copyfile)
    shutil.copytree(finished / "data", tmp_path / name, copy_function=copy)
    assert_leads_to_photos(tmp_path / "run", tmp_path / name, finished / "siglip")
    assert ran == ["example_gen"]


def test_features_made_in_another_place_have_the_same_digest(finished, tmp_path, ran):
    project = shutil.copytree(finished, tmp_path / "copy")
    shutil.rmtree(project / "run/artifacts/feature_gen")
    assert_leads_to_photos(project / "run", project / "data", project / "siglip")
    assert ran == ["feature_gen"]
    for manifest in project.glob("run/artifacts/*/*/artifact.json"):
        assert "/" not in json.dumps(json.loads(manifest.read_text())["settings"])


def test_a_run_and_its_data_may_move_to_a_bucket(finished, bucket, ran):
    for name in ("run", "data"):
        copy_folder(finished / name, bucket / name)
    for _ in range(2):
        assert_leads_to_photos(bucket / "run", bucket / "data", finished / "siglip")
    assert ran == ["example_gen"]


def test_other_data_of_the_same_name_is_not_taken_for_a_move(finished, tmp_path):
    for place, count in (("a", 1), ("b", 2)):
        (tmp_path / place / "otter").mkdir(parents=True)
        for photo in sorted(finished.glob("data/**/*.jpg"))[:count]:
            shutil.copy2(photo, tmp_path / place / "otter")

    def words(folder):
        examples = LocalRunner(tmp_path / "run").run(FolderGen(folder=tmp_path / folder, max_lost_share=0))
        return [photo.word for photo in examples.photos() if Path(photo.path).parent == tmp_path / folder]

    assert (words("a/otter"), words("b/otter")) == (["otter"], ["otter"] * 2)
    (tmp_path / "a/otter").rename(tmp_path / "a/beaver")
    assert words("a/beaver") == ["beaver"]


def test_only_whole_names_are_replaced_and_the_longest_place_holds(tmp_path):
    relative = relative_to({"gen: photos 0": "/a/é", "gen: photos 1": "/a/é/kept"})
    write_stored(tmp_path / MANIFEST, {"places": {"gen: photos 0": "/b", "gen: photos 1": "/a/é/kept"}})
    texts = {
        "/a/é/1.jpg, box 2": "/b/1.jpg, box 2",
        "both /a/é/1.jpg and '/a/é'": "both /b/1.jpg and '/b'",
        **{same: same for same in ("/a/été/1.jpg", "/x/a/é/1.jpg", "/a/é/kept/1.jpg", "left / right")},
    }
    for is_ascii in (True, False):
        stored = relative(json.dumps(list(texts), ensure_ascii=is_ascii))
        assert json.loads(resolver(tmp_path)(stored)) == list(texts.values())
