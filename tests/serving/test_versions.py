import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from deixis.cli import parse
from deixis.core.errors import DeixisError
from deixis.core.files import write_text
from deixis.models.few_shot.support import SupportSets
from deixis.models.few_shot.words import TaughtWord, read_taught, write_taught
from deixis.serving.export.card import write_card
from deixis.serving.export.taught_versions import publish_taught
from deixis.serving.runtime.predictor import find_saved_model
from deixis.serving.runtime.versions import list_versions, publish, roll_back, withdrawn_versions
from deixis.serving.server.repository import Repository, WatchedConfig, config_for_folders
from tests.bucket import Bucket


def fake_model(folder, content="graph"):
    folder.mkdir(parents=True)
    (folder / "saved_model.pb").write_text(content)
    return folder


def test_versions_are_the_folders_with_integer_names(tmp_path):
    for name in ("10", "00000002", "v3", ".draft-4", "²"):
        fake_model(tmp_path / name)
    assert list(list_versions(tmp_path).items()) == [(2, tmp_path / "00000002"), (10, tmp_path / "10")]
    assert list_versions(tmp_path / "absent") == {}


def test_publishers_at_once_get_a_number_each(tmp_path):
    models = [fake_model(tmp_path / f"model {i}", str(i)) for i in range(12)]
    with ThreadPoolExecutor(12) as pool:
        numbers = list(pool.map(lambda model: publish(model, tmp_path / "base"), models))
    assert sorted(numbers) == list(range(1, 13))
    for i, number in enumerate(numbers):
        assert (tmp_path / "base" / str(number) / "saved_model.pb").read_text() == str(i)


def test_a_failed_copy_leaves_nothing_behind(tmp_path):
    model = fake_model(tmp_path / "model")
    (model / "variables").symlink_to(tmp_path / "absent")
    with pytest.raises(DeixisError, match="Could not publish"):
        publish(model, tmp_path / "base")
    assert [path.name for path in (tmp_path / "base").iterdir() if path.name != ".lock"] == []


def test_a_rolled_back_version_is_kept_and_its_number_never_reused(tmp_path):
    base = tmp_path / "base"
    publish(fake_model(tmp_path / "good"), base)
    publish(fake_model(tmp_path / "bad", "worse"), base)
    assert roll_back(base) == 1
    assert (withdrawn_versions(base)[2] / "saved_model.pb").read_text() == "worse"
    with pytest.raises(DeixisError, match="only one"):
        roll_back(base)
    assert publish(tmp_path / "good", base) == 3
    assert list(list_versions(base)) == [1, 3]


@pytest.fixture
def run(tmp_path):
    for version in ("refexp/9", "refexp/10", "caption/1"):
        fake_model(tmp_path / "serving" / version)
    return tmp_path


@pytest.mark.parametrize("reference", ["", "serving", "serving/refexp", "serving/refexp/10"])
def test_any_level_of_a_run_names_its_newest_model(run, reference):
    assert find_saved_model(run / reference, "refexp") == run / "serving/refexp/10"


def test_a_lone_model_needs_no_name_but_one_of_several_does(run):
    assert find_saved_model(run / "serving/caption", "refexp") == run / "serving/caption/1"
    with pytest.raises(DeixisError, match="several models, and none is called 'shelves'"):
        find_saved_model(run, "shelves")
    with pytest.raises(DeixisError, match="is not a folder"):
        find_saved_model(run / "absent", "refexp")


def test_rollback_command(run, capsys):
    def rollback(*options):
        arguments = parse(["rollback", str(run), *options])
        arguments.command(arguments)

    with pytest.raises(DeixisError, match="--name: caption, refexp"):
        rollback()
    with pytest.raises(DeixisError, match="Did you mean 'refexp'"):
        rollback("--name", "refex")
    rollback("--name", "refexp")
    assert "version 9" in capsys.readouterr().out
    assert list(list_versions(run / "serving/refexp")) == [9]


def test_a_bucket_never_shows_half_a_version_and_a_cut_off_upload_gets_a_new_number(bucket, tmp_path):
    for name in ("old", "new", "rival"):
        for file in ("saved_model.pb", "variables/data"):
            write_text(tmp_path / name / file, name)
    assert publish(tmp_path / "old", bucket) == 1
    Bucket.uploads_left = 2
    with pytest.raises(ConnectionError):
        publish(tmp_path / "new", bucket)
    Bucket.uploads_left = None
    assert (list(list_versions(bucket)), (bucket / "2").exists()) == ([1], True)
    assert (publish(tmp_path / "new", bucket), (bucket / "2").exists()) == (3, False)
    for name in (".claim-4", "4/variables/data"):
        write_text(bucket / name, "an upload under way")
    assert (publish(tmp_path / "rival", bucket), roll_back(bucket)) == (5, 3)
    contents = [(bucket / name / "variables/data").read_text() for name in ("3", "4", "withdrawn-5")]
    assert (contents, (bucket / "5").exists()) == (["new", "an upload under way", "rival"], False)


def test_repeating_a_rollback_that_was_cut_off_withdraws_nothing_more(bucket, tmp_path):
    for number in range(3):
        publish(fake_model(tmp_path / str(number), str(number)), bucket)
    roll_back(bucket)
    write_text(bucket / "3/variables/data", "not yet removed")
    assert (roll_back(bucket), roll_back(bucket)) == (2, 1)


@pytest.mark.large
def test_a_server_outlasts_an_outage_and_then_loads_what_was_published(bucket, stand_in, monkeypatch):
    publish(stand_in, bucket / "refexp")
    config, repository = WatchedConfig(lambda: config_for_folders([bucket])), Repository()
    repository.start(config())
    publish(stand_in, bucket / "refexp")

    def lost(*_, **__):
        raise type("HttpError", (Exception,), {"__module__": "gcsfs.retry"})

    for broken in ("info", "ls", "_open"):
        with monkeypatch.context() as patch:
            patch.setattr(Bucket, broken, lost)
            repository.update(config())
        assert {number: state for number, (state, *_) in repository.states("refexp").items()} == {1: "AVAILABLE"}
    repository.update(config())
    assert [state for state, *_ in repository.states("refexp").values()] == ["END", "AVAILABLE"]


@pytest.mark.parametrize("can_link", [True, False])
def test_a_taught_version_shares_the_weights_and_outlives_their_source(tmp_path, monkeypatch, can_link):
    def refuse(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    model, weights = fake_model(tmp_path / "model"), "w" * 1_000_000
    write_text(model / "variables/data", weights)
    write_card(model, {"id": "untaught"}, "")
    write_taught(model / "assets", [])
    if not can_link:
        monkeypatch.setattr(os, "link", refuse)
    words = [TaughtWord(f"word {n}", "words", "a", "cat", np.ones(769)) for n in range(100)]
    first = publish_taught(model, tmp_path / "base", words, SupportSets(), {})
    second = publish_taught(first, tmp_path / "base", words[:99], SupportSets(), {})
    assert [len(read_taught(each / "assets")) for each in (model, first, second)] == [0, 100, 99]
    assert (second / "variables/data").stat().st_nlink == (3 if can_link else 1)
    for folder in (model, first):
        shutil.rmtree(folder)
    assert ((second / "variables/data").read_text(), any(map(Path.is_symlink, second.rglob("*")))) == (weights, False)


def model_with(folder, **weights):
    """Each of `weights` is a large file of one letter."""
    fake_model(folder)
    for name, letter in weights.items():
        write_text(folder / "variables" / name, letter * 300_000)
    return folder


def test_versions_and_their_sources_hold_identical_weights_once(tmp_path):
    base = tmp_path / "base"
    publish(model_with(tmp_path / "first", own="a", network="n"), base)
    publish(model_with(tmp_path / "other", own="b"), base)
    publish(model_with(tmp_path / "last", own="c", renamed="n"), base)
    assert (base / "3/variables/renamed").samefile(base / "1/variables/network")
    assert (base / "3/variables/renamed").samefile(tmp_path / "last/variables/renamed")
    assert [(base / number / "variables/own").read_text()[0] for number in "123"] == ["a", "b", "c"]
    assert sorted(file.name for file in (tmp_path / "last/variables").iterdir()) == ["own", "renamed"]


def test_an_earlier_file_that_was_damaged_is_not_taken(tmp_path):
    base = tmp_path / "base"
    for name in ("first", "second"):
        publish(model_with(tmp_path / name, network="n"), base)
    file = base / "1/variables/network"
    before = file.stat()
    file.write_text("n" * 299_999 + "?")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    publish(model_with(tmp_path / "last", network="n"), base)
    assert (base / "3/variables/network").read_text() == "n" * 300_000


def test_versions_share_weights_when_their_sources_are_on_another_file_system(tmp_path, monkeypatch):
    base, link = tmp_path / "base", os.link

    def link_within_base(source, target):
        if not (Path(source).is_relative_to(base) and Path(target).is_relative_to(base)):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        link(source, target)

    monkeypatch.setattr(os, "link", link_within_base)
    for name in ("first", "second"):
        publish(model_with(tmp_path / name, network="n"), base)
    assert (base / "2/variables/network").samefile(base / "1/variables/network")
    assert (tmp_path / "second/variables/network").read_text() == "n" * 300_000
