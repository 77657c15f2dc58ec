"""From a folder of boxes or captions to a served model, with the recipe worked out from the data."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from deixis.api.running import RunResult, run, run_inputs
from deixis.components.artifacts import Examples, Scores
from deixis.components.examples import ExampleGen
from deixis.core.errors import DeixisError
from deixis.core.files import read_stored
from deixis.core.progress import say
from deixis.core.storage import absolute, one_or_many
from deixis.data.language.class_names import read_names
from deixis.data.reading.sources import read_data
from deixis.pipeline.graph import RunInputs, in_order
from deixis.pipeline.local_runner import run_first
from deixis.pipeline.recipe_files import graph_of, load_recipe
from deixis.serving.export.card import encoder_of, read_card
from deixis.serving.runtime.versions import list_versions

FEWEST_SENTENCES = {"train": 20, "val": 1}
"""With fewer, there is nothing for listeners to learn from, or to choose their epoch on."""
FAST_KEYS = {
    "detector.may_grow": False,
    "detector.grid": 24,
    "detector.depth": 0.75,
    "detector.weak_boxes": 16,
    "stock_detector": None,
    "looks": False,
}
"""What `--fast` sets. The stock detector and SigLIP each take several times as long as all the rest."""
CAPTION_GFLOPS, CAPTION_GFLOPS_A_PHOTO, GFLOPS_A_DECODER_STEP = 15_000, 45, 8
"""What captioning's stages take, as so much arithmetic."""


def train(
    data: str | Path | Sequence[str | Path],
    *,
    out: str | Path,
    init_from: str | Path | None = None,
    names: str | Path | None = None,
    minutes: float | None = None,
    fast: bool = False,
    settings: Mapping[str, Any] | None = None,
    beam_options: Sequence[str] = (),
) -> RunResult:
    """Trains, gates and publishes a model on `data`: boxes with all, some or no sentences, or captions.

    The arguments are those of `deixis train`; `settings` is `--set`. `out` becomes a run's folder, as for `run`.
    """
    if minutes is not None and not 0 < minutes < math.inf:
        raise DeixisError(f"--minutes can't be {minutes:g}. Give a number above 0.")
    paths, settings = list(map(absolute, one_or_many(data))), dict(settings or {})
    if not paths:
        raise DeixisError("There is nothing to train on. Name a folder, an annotation file or a zip.")
    if names and not absolute(names).is_file():
        raise DeixisError(f"--names {names} is not a file. Check the path.")
    is_captioned = read_data(paths, for_detector=True).kind == "captions"
    if is_captioned and names:
        raise DeixisError("--names is for the classes of boxes, and this data has captions. Leave it out.")
    if is_captioned and fast:
        raise DeixisError("--fast is for a detector, and this data has captions but no boxes. Leave it out.")

    # The rest of the recipe depends on what the first stage reads. The run then finds that stage done.
    first = load_recipe("caption" if is_captioned else "refexp-classes", _under("data", settings))
    unused: dict[str, Any] = dict.fromkeys(("text", "objects", "name", "push_to"))
    inputs = run_inputs(first, paths, absolute(out), init_from=init_from, **unused)
    reader = next(stage for stage in in_order(graph_of(first, inputs)) if isinstance(stage, ExampleGen))
    examples = run_first(reader, absolute(out))
    if is_captioned:
        recipe, keys = "caption", _for_captions(examples, minutes, settings)
        init_from = init_from or (None if _under("backbone", settings) else "default")
    else:
        settings = _speed_keys(inputs, fast) | settings
        wanted: Any = load_recipe("refexp-classes", {"minutes": minutes} | _under("looks", settings))
        recipe, keys = _for_boxes(examples, inputs, names and absolute(names), wanted.looks)
        keys["minutes"] = minutes
        if wanted.is_hurried and recipe == "refexp-classes" and "looks" not in settings and not _had_looks(inputs):
            say("For so few minutes, the model judges no looks but colours. `--set looks=true` adds the others.")
            keys["looks"] = False
    return run(recipe, data=paths, out=out, init_from=init_from, settings=keys | settings, beam_options=beam_options)


def example_query(result: RunResult) -> list[str]:
    """The words of a command that tries the model on a photo of `val` or `test`."""
    scores = Scores(result.folder / read_stored(result.folder / "run.json")["artifacts"]["scorer"])
    examples = scores.summary["examples"]
    if result.metrics["task"] == "caption":
        return ["caption", (examples["other"] or examples["new"])[0]["photo"]]
    shown = examples["hits"] or examples["misses"]
    return ["locate", shown[0]["photo"], shown[0]["text"]] if shown else ["detect", "PHOTO"]


def _for_boxes(examples: Examples, inputs: RunInputs, names: Any, looks: bool) -> tuple[str, dict[str, Any]]:
    """The recipe, and its keys."""
    card = read_card(inputs.init_from) if inputs.init_from else {}
    labels = list(dict.fromkeys([*card.get("classes", {}), *examples.summary["classes"]]))
    keys = {"names": read_names(names, labels)} if names else {}
    sentences = {split: count["sentences"] for split, count in examples.counts.items()}
    if looks and all(sentences[split] >= least for split, least in FEWEST_SENTENCES.items()):
        return "refexp-sentences", keys
    if any(sentences.values()) and not looks:
        say("Learning from sentences takes SigLIP, which looks=false leaves out. They are only scored.")
    elif any(sentences.values()):
        say(
            f"Learning from sentences takes {FEWEST_SENTENCES['train']} in train and one in val, and there are "
            f"{sentences['train']} and {sentences['val']}. They are only scored."
        )
    if card.get("recipe", {}).get("sentences") and not (looks and encoder_of(card).is_usual):
        say("The new model won't have the earlier one's listeners, for want of its encoder.")
    return "refexp-classes", keys


def _speed_keys(inputs: RunInputs, fast: bool) -> dict[str, Any]:
    """A detector can go on only from the features that it knows, so a fast one stays fast and no other becomes so."""
    card = read_card(inputs.init_from) if inputs.init_from else {}
    if "classes" not in card:
        return FAST_KEYS if fast else {}
    depth = card["recipe"]["detector"].get("depth", 1)
    if fast and depth == 1:
        raise DeixisError("--init-from names a model that was not trained with --fast. Leave one of the two out.")
    return FAST_KEYS | {"detector.grid": None, "detector.depth": depth} if depth < 1 else {}


def _had_looks(inputs: RunInputs) -> bool:
    """Whether the model that a new one starts from or replaces has them, and so perhaps taught words."""
    models = [*filter(None, [inputs.init_from]), *list(list_versions(inputs.destination).values())[-1:]]
    recipes = (read_card(model).get("recipe", {}) for model in models)
    return any(recipe.get("looks") or recipe.get("sentences") for recipe in recipes)


def _for_captions(examples: Examples, minutes: float | None, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that train the default captioner further, for as long as the captions bear or `minutes` allow."""
    from deixis.models.training.speed import about, gflops_a_second

    decoder = load_recipe("caption", settings).model_dump()["decoder"]
    training, speed = decoder["training"], gflops_a_second()
    fixed = CAPTION_GFLOPS + CAPTION_GFLOPS_A_PHOTO * sum(count["photos"] for count in examples.counts.values())
    captions = examples.counts["train"]["sentences"]
    steps = captions * decoder["paired_passes"] / decoder["paired_share"] / training["batch_size"]
    if minutes:
        # A power of two, so that the noise in `speed` seldom makes a second run train again.
        steps = 2 ** math.floor(math.log2(max((60 * minutes * speed - fixed) / GFLOPS_A_DECODER_STEP, 1)))
    steps_per_epoch = max(round(steps / training["epochs"]), 10)
    seconds = (fixed + steps_per_epoch * training["epochs"] * GFLOPS_A_DECODER_STEP) / speed
    say(f"This should take {about(seconds)} on this machine, or less if features are cached.")
    return {"decoder.training.steps_per_epoch": steps_per_epoch, "vocabulary.min_count": 2 if captions < 2_000 else 5}


def _under(group: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key.partition(".")[0] == group}
