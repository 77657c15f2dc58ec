import json
import os
from pathlib import Path

import pytest

from deixis.components.artifacts import Report, Vocabulary
from deixis.components.stage import Stage
from deixis.core.files import write_text
from deixis.core.storage import files_below
from deixis.pipeline import local_runner
from deixis.pipeline.local_runner import RESULTS, LocalRunner, run_in_folder
from deixis.pipeline.store import open_store

ran = []


class Word(Stage[Vocabulary]):
    produces = Vocabulary
    word: str

    def run(self, context, output):
        ran.append(self.word)
        output.write([self.word])


class Results(Stage[Report]):
    produces = Report
    source: Word
    start: Path | None = None

    def run(self, context, output):
        if self.source.word == "stops" and not (context.scratch / "checkpoint").exists():
            write_text(context.scratch / "checkpoint", "")
            raise KeyboardInterrupt
        for name in RESULTS:
            write_text(output.path / name, self.source.word)


@pytest.fixture(autouse=True)
def _fixed_code(monkeypatch):
    ran.clear()
    monkeypatch.setattr(local_runner, "code_version", lambda *_: "first")


@pytest.fixture(params=["local", "bucket"])
def folder(request, tmp_path):
    return (request.getfixturevalue("bucket") if request.param == "bucket" else tmp_path) / "run"


def run(folder, *words, start=None):
    """Returns the words that have an artifact afterwards."""
    for word in words:
        run_in_folder(Results(source=Word(word=word), start=start), folder, "", [])
    names = (name for name in files_below(folder) if name.endswith("vocabulary.txt"))
    return sorted((folder / name).read_text().strip() for name in names)


def artifact(folder):
    return folder / json.loads((folder / "run.json").read_text())["artifacts"]["word"]


def test_the_last_three_runs_that_differ_are_kept(folder):
    assert run(folder, "a", "b", "a", "b", "b", "b", "c") == ran == ["a", "b", "c"]
    assert run(folder, "a", "d") == ["a", "c", "d"]
    assert len([name for name in files_below(folder / "artifacts") if name.endswith("artifact.json")]) == 6


def test_an_interrupted_stage_keeps_its_checkpoint_and_its_inputs_until_the_code_changes(folder, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        run(folder, "stops")
    assert run(folder, *"abcd") == ["b", "c", "d", "stops"]
    assert [name for name in files_below(folder) if name.endswith("checkpoint")] != []
    monkeypatch.setattr(local_runner, "code_version", lambda *_: "second")
    assert run(folder, "e") == ["c", "d", "e"]
    assert [name for name in files_below(folder) if ".scratch" in name] == []


def test_an_artifact_that_a_setting_has_named_is_kept(folder):
    run(folder, "a")
    run(folder, "b", start=artifact(folder) / "vocabulary.txt")
    assert run(folder, *"cdef") == ["a", "d", "e", "f"]


def test_what_a_person_added_or_edited_is_kept(tmp_path):
    run(tmp_path, "a")
    (artifact(tmp_path) / "notes.txt").write_text("mine")
    run(tmp_path, "b")
    (artifact(tmp_path) / "vocabulary.txt").write_text("z\n")
    os.utime(artifact(tmp_path) / "vocabulary.txt", (0, 0))
    for name in ("best", "0123456789abcdef", "0123456789abcdef.scratch"):
        write_text(tmp_path / "artifacts/word" / name / "vocabulary.txt", "mine")
    assert run(tmp_path, *"cdef") == ["a", "d", "e", "f", "mine", "mine", "mine", "z"]


def test_nothing_goes_while_another_runner_is_at_work_and_a_runner_alone_prunes_nothing(tmp_path):
    for word in "abcd":
        LocalRunner(tmp_path).run(Results(source=Word(word=word)))
    assert run(tmp_path, "e") == list("abcde")
    with open_store(tmp_path).in_use():
        assert run(tmp_path, *"fg") == list("abcdefg")
    assert run(tmp_path, "g") == list("efg")
