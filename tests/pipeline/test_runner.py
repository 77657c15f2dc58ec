import json
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from deixis import DeixisError
from deixis.components.artifacts import Vocabulary
from deixis.components.stage import Stage
from deixis.core.files import write_text
from deixis.pipeline import code_version, local_runner
from deixis.pipeline.local_runner import LocalRunner, run_in_folder
from tests.bucket import Bucket

ran = []


class ReadWords(Stage[Vocabulary]):
    produces = Vocabulary
    file: Path

    def run(self, context, output):
        ran.append(self.name)
        context.watch(self.file)
        output.write(self.file.read_text().split())


class Repeat(Stage[Vocabulary]):
    produces = Vocabulary
    source: Stage[Vocabulary]
    times: int

    def run(self, context, output):
        ran.append(self.name)
        output.write(context.get(self.source).words * self.times)
        if self.times == 0 and not (context.scratch / "checkpoint").exists():
            (context.scratch / "checkpoint").touch()
            raise KeyboardInterrupt


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(local_runner, "code_version", lambda *_: "first")
    (tmp_path / "words.txt").write_text("red ball")

    def run(times=2):
        ran.clear()
        return LocalRunner(tmp_path / "run").run(Repeat(source=ReadWords(file=tmp_path / "words.txt"), times=times))

    return run


def test_only_what_changed_is_redone(run, tmp_path, monkeypatch):
    assert (run().words, ran) == (["red", "ball"] * 2, ["read_words", "repeat"])
    assert (len(run().words), ran) == (4, [])
    assert (len(run(times=3).words), ran) == (6, ["repeat"])
    (tmp_path / "words.txt").write_text("red    ball")
    assert (len(run().words), ran) == (4, ["read_words"])  # Its output is as before.
    (tmp_path / "words.txt").write_text("kite")
    assert (run().words, ran) == (["kite", "kite"], ["read_words", "repeat"])
    monkeypatch.setattr(local_runner, "code_version", lambda *_: "second")
    assert (len(run().words), ran) == (2, ["read_words", "repeat"])


def test_an_interrupted_stage_leaves_no_artifact_but_keeps_its_checkpoints(run, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(times=0)
    assert [path.suffix for path in (tmp_path / "run/artifacts/repeat").iterdir()] == [".scratch"]
    assert (run(times=0).words, ran) == ([], ["repeat"])
    assert [path.suffix for path in (tmp_path / "run/artifacts/repeat").iterdir()] == [""]


def test_a_damaged_artifact_is_made_again(run):
    (run().path / "vocabulary.txt").write_text("red")
    assert (len(run().words), ran) == (4, ["repeat"])


def test_an_artifact_records_what_made_it(run, tmp_path):
    manifest = json.loads((run().path / "artifact.json").read_text())
    assert (manifest["component"], manifest["settings"], manifest["code_version"]) == ("Repeat", {"times": 2}, "first")
    source = json.loads((tmp_path / "run" / manifest["input_folders"]["source"] / "artifact.json").read_text())
    assert manifest["inputs"] == {"source": source["digest"]}


def test_a_folder_in_use_or_with_someone_elses_results_is_left_alone(tmp_path):
    graph = ReadWords(file=tmp_path / "absent")
    with FileLock(tmp_path / ".lock"), pytest.raises(DeixisError, match="Another run"):
        run_in_folder(graph, tmp_path, "", [])
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(DeixisError, match=r"would replace its report\.html"):
        run_in_folder(graph, tmp_path, "", [])


def test_code_version_follows_imports_inside_functions_but_not_comments(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(code_version, "PACKAGE", "toy")
    monkeypatch.delitem(sys.modules, "toy", raising=False)
    (tmp_path / "toy").mkdir()
    for name, text in {"__init__": "", "stage": "def run():\n    from toy.maths import rate", "maths": ""}.items():
        (tmp_path / f"toy/{name}.py").write_text(text)

    def version(maths):
        (tmp_path / "toy/maths.py").write_text(maths)
        code_version._read.cache_clear()
        return code_version.code_version("toy.stage")

    assert (
        version('"""Old."""\nrate = 1') == version('"""New."""\nrate  = 1  # Why.') != version('"""Old."""\nrate = 2')
    )
    assert version("class Keys:\n  rate = 1") == version('class Keys:\n  """New."""\n  rate = 1\n  """New."""')


@pytest.fixture
def run_elsewhere(bucket, tmp_path_factory, monkeypatch):
    """Each run is on a machine of its own, which has only the bucket."""
    write_text(bucket / "words.txt", "red ball")

    def run():
        ran.clear()
        monkeypatch.setenv("DEIXIS_CACHE", str(tmp_path_factory.mktemp("machine")))
        return LocalRunner(bucket / "run").run(Repeat(source=ReadWords(file=bucket / "words.txt"), times=2))

    return run


def test_a_run_in_a_bucket_is_taken_up_by_another_machine(run_elsewhere, bucket):
    assert (run_elsewhere().words, ran) == (["red", "ball"] * 2, ["read_words", "repeat"])
    assert (run_elsewhere().words, ran) == (["red", "ball"] * 2, [])
    write_text(next((bucket / "run/artifacts/repeat").iterdir()) / "vocabulary.txt", "rod\nball\nred\nball\n")
    assert (run_elsewhere().words, ran) == (["red", "ball"] * 2, ["repeat"])
    write_text(bucket / "words.txt", "big kite")
    assert (run_elsewhere().words, ran) == (["big", "kite"] * 2, ["read_words", "repeat"])


@pytest.mark.parametrize("uploads", range(6))
def test_an_upload_cut_off_anywhere_is_no_artifact(run_elsewhere, uploads):
    Bucket.uploads_left = uploads
    with pytest.raises(ConnectionError):
        run_elsewhere()
    Bucket.uploads_left = None
    assert (run_elsewhere().words, ran) == (["red", "ball"] * 2, ["read_words", "repeat"][uploads // 3 :])


def test_a_stage_that_runs_again_says_why(run, tmp_path, monkeypatch, capsys):
    def said(**settings):
        run(**settings)
        return [line.partition(": ")[2] for line in capsys.readouterr().err.splitlines()]

    assert said() == ["", ""]
    assert said(times=3) == ["up to date", "again, since its settings have changed (times)"]
    (tmp_path / "words.txt").write_text("kite")
    first, second = said(times=3)
    assert (first, "have changed" in second) == ("again, since a file that it read or wrote has changed", True)
    monkeypatch.setattr(local_runner, "code_version", lambda *_: "second")
    assert set(said()) == {"again, since deixis or a library that it uses has changed"}


@pytest.mark.parametrize(
    ("module", "named"),
    [
        ("deixis.components.release", "deixis.serving.export.trial"),
        ("deixis.components.refexp.proposals", "deixis.models.detectors.detr"),
        ("deixis.components.features", "deixis.models.encoders.siglip"),
    ],
)
def test_code_version_reaches_a_module_that_is_only_named(module, named, monkeypatch):
    before, read = code_version.code_version(module), code_version._read
    monkeypatch.setattr(code_version, "_read", lambda name: ("edited", ()) if name == named else read(name))
    assert code_version.code_version(module) != before
