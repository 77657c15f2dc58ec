import re

import pytest

from deixis import DeixisError
from deixis.pipeline.recipe_files import built_in_recipes, load_recipe, parse_override, recipe_as_yaml


@pytest.mark.parametrize("name", built_in_recipes())
def test_a_resolved_recipe_reads_back_as_itself(name, tmp_path):
    (tmp_path / "recipe.yaml").write_text(recipe_as_yaml(load_recipe(name)))
    assert load_recipe(tmp_path / "recipe.yaml") == load_recipe(name)


@pytest.mark.parametrize("space", [" ", "\t", "\u00a0"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_changes_only_the_keys_that_it_names(encoding, space, tmp_path):
    text = f"# Café\r\nbase: refexp-paper\r\ntraining:\r\n{space}learning_rate:{space}1e-3\r\nloss.name: ml\r\n"
    (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
    recipe = load_recipe(tmp_path / "mine.yaml", dict([parse_override("training.epochs=2")]))
    assert (recipe.training.learning_rate, recipe.training.epochs, recipe.training.batch_size) == (0.001, 2, 16)
    assert (recipe.loss.name, recipe.loss.negatives) == ("ml", "hard_detected")


def test_a_slip_in_the_yaml_is_named_by_its_line(tmp_path):
    (tmp_path / "mine.yaml").write_text("base: refexp-small\ntraining:\n    epochs: 2\n  seed: 1\n")
    with pytest.raises(DeixisError, match=r"mine.yaml, line 4, is not valid YAML"):
        load_recipe(tmp_path / "mine.yaml")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("training.epoch=3", "Did you mean 'training.epochs'"),
        ("epochs=3", "Did you mean 'training.epochs'"),
        ("trainng.epochs=3", "Did you mean 'training.epochs'"),
        ("training.epochs=0", "training.epochs can't be 0"),
        ("loss=ml", "loss is a group of keys"),
        ("loss.name=mmi", "'ml', 'max_margin' or 'softmax'"),
        ("detector=null", "hard_detected needs proposals"),
        ("training.epochs", "KEY=VALUE"),
        ("backbone.weights=absent.h5", "backbone.weights: absent.h5 is not a file"),
    ],
)
def test_a_mistake_names_the_key_and_the_mend(override, message):
    with pytest.raises(DeixisError, match=re.escape(message)):
        load_recipe("refexp-paper", dict([parse_override(override)]))


def test_an_unknown_recipe_gets_the_nearest():
    with pytest.raises(DeixisError, match="Did you mean 'refexp-small'"):
        load_recipe("refexp_small")


@pytest.mark.parametrize(("given", "words"), [("dog", ("dog",)), ("dog, cat", ("dog", "cat")), ("[]", ()), ("", ())])
def test_words_to_hold_out_may_be_written_plainly(given, words):
    assert load_recipe("caption-small", dict([parse_override(f"hold_out={given}")])).hold_out == words


def test_a_stored_recipe_of_format_1_loses_the_cap_that_nobody_chose(tmp_path):
    def cap_after(chosen, version):
        stored = recipe_as_yaml(load_recipe("refexp", {"detector.max_boxes": chosen}))
        (tmp_path / "recipe.yaml").write_text(stored.replace("format_version: 2", f"format_version: {version}"))
        return load_recipe(tmp_path / "recipe.yaml").detector.max_boxes

    assert cap_after(16, version=1) == 100
    assert cap_after(5, version=1) == 5
    assert cap_after(16, version=2) == 16
