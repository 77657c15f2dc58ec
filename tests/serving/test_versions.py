from concurrent.futures import ThreadPoolExecutor

import pytest

from deixis.cli import parse
from deixis.formats.errors import DeixisError
from deixis.serving.predictor import find_saved_model
from deixis.serving.versions import list_versions, publish, roll_back, withdrawn_versions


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
    assert list((tmp_path / "base").iterdir()) == []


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
