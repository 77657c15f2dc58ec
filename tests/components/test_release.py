import json
import os
from pathlib import Path

import pytest

from deixis.components.artifacts import SavedModel, Verdict
from deixis.components.release import Pusher, Resolver
from deixis.components.stage import Stage
from deixis.core.files import write_text
from deixis.pipeline import local_runner
from deixis.pipeline.local_runner import LocalRunner
from deixis.serving.export.card import CARD, write_card
from deixis.serving.runtime.versions import list_versions, publish, roll_back

WEIGHTS, LARGE = "variables/data", 300_000


class Model(Stage[SavedModel]):
    produces = SavedModel
    id: str

    def run(self, context, output):
        write_card(output.model, {"id": self.id}, "")
        (output.model / "saved_model.pb").write_text(self.id)
        write_text(output.model / WEIGHTS, self.id[0] * LARGE)


class Gate(Stage[Verdict]):
    produces = Verdict
    refusals: tuple[str, ...]
    meanwhile: tuple[Path, ...] = ()
    """A model that another run publishes while this gate is deciding, and where."""

    def run(self, context, output):
        if self.meanwhile:
            publish(*self.meanwhile)
        output.write_summary(refusals=self.refusals)


@pytest.fixture
def push(tmp_path, monkeypatch):
    monkeypatch.setattr(local_runner, "code_version", lambda *_: "")

    def push(model_id, *refusals, meanwhile=()):
        model, destination = Model(id=model_id), tmp_path / "served"
        served, gate = Resolver(model=model, destination=destination), Gate(refusals=refusals, meanwhile=meanwhile)
        pusher = Pusher(model=model, served=served, gates=(gate,), destination=destination)
        release = LocalRunner(tmp_path / "run").run(pusher)
        cards = {version: (path / CARD).read_text() for version, path in list_versions(destination).items()}
        return release.refusals, {version: card and json.loads(card)["id"] for version, card in cards.items()}

    return push


def test_each_passing_model_becomes_the_next_version_once(push):
    assert push("a") == push("a") == ([], {1: "a"})
    assert push("b", "Too weak.") == (["Too weak."], {1: "a"})
    assert push("b") == ([], {1: "a", 2: "b"})


def test_running_again_does_not_undo_a_rollback(push, tmp_path):
    push("a")
    push("b")
    roll_back(tmp_path / "served")
    assert push("b") == (["This very model was version 2, which was rolled back."], {1: "a"})
    assert push("c") == ([], {1: "a", 3: "c"})


def test_a_model_is_not_published_over_one_that_it_was_never_compared_with(push, tmp_path):
    push("a")
    (refusal,), versions = push("b", meanwhile=(tmp_path / "served/1", tmp_path / "served"))
    assert ("changed while" in refusal, versions) == (True, {1: "a", 2: "a"})


@pytest.mark.parametrize("damage", ["cut", "changed", "deleted"])
def test_a_damaged_version_is_named_and_published_anew(push, tmp_path, capsys, damage):
    push("a")
    push("bb")
    file = tmp_path / "served/2/saved_model.pb"
    file.unlink()
    if damage != "deleted":
        file.write_text({"cut": "b", "changed": "bx"}[damage])
        os.utime(file, (0, 0))  # A coarse clock might not have moved.
    assert push("bb") == push("bb") == ([], {1: "a", 2: "bb", 3: "bb"})
    assert (tmp_path / "served/3/saved_model.pb").read_text() == "bb"
    assert capsys.readouterr().err.count(f"{file} is missing or is not as it was exported") == 1


def test_a_version_whose_card_is_cut_short_is_published_anew(push, tmp_path):
    push("a")
    (tmp_path / "served/1" / CARD).write_text("")
    assert push("a") == push("a") == ([], {1: "", 2: "a"})


def test_a_run_holds_its_weights_once_and_its_card_apart(push, tmp_path):
    push("a")
    (export,), version = tmp_path.glob("run/artifacts/model/*/model"), tmp_path / "served/1"
    assert ((export / WEIGHTS).samefile(version / WEIGHTS), (export / CARD).samefile(version / CARD)) == (True, False)


def test_a_run_holds_the_weights_that_two_models_have_once_and_exports_neither_again(push, tmp_path):
    push("a")
    push("a2")
    cards = {card: card.stat().st_mtime_ns for card in tmp_path.glob(f"run/artifacts/model/*/model/{CARD}")}
    assert push("a2") == ([], {1: "a", 2: "a2"})
    assert {card: card.stat().st_mtime_ns for card in cards} == cards
    assert [file.stat().st_nlink for file in tmp_path.rglob(WEIGHTS)] == [4] * 4


@pytest.mark.parametrize("written", ["b", "b" * LARGE], ids=["cut", "same size"])
def test_damage_through_the_shared_link_reaches_no_new_version(push, tmp_path, written):
    push("a")
    (tmp_path / "served/1" / WEIGHTS).write_text(written)
    os.utime(tmp_path / "served/1" / WEIGHTS, (0, 0))
    assert push("a") == push("a") == ([], {1: "a", 2: "a"})
    assert [(tmp_path / "served" / number / WEIGHTS).read_text() for number in "12"] == [written, "a" * LARGE]
