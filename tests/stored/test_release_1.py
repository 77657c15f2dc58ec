"""What release 1 made and promised, which every later release must keep. Only the public interface is used here."""

import base64
import json
import re
import runpy
import shlex
import shutil
import sqlite3
import types
import urllib.request
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import deixis as api
from deixis import cli
from tests.end_to_end.commands import deixis_json
from tests.stored import release_1 as old
from tests.stored.compiled import Pipeline, assert_every_task_names_a_stage
from tests.stored.release_1 import MODELS, RELEASE
from tests.stored.releases import assert_holds, plain, read_json, serving, signatures_of, succeed, working_in

pytestmark = pytest.mark.xdist_group("release_1")

ANSWERS, SIGNATURES = RELEASE.pinned("answers"), RELEASE.pinned("signatures")
RECIPES = ["refexp", "refexp-fast", "refexp-small", "refexp-paper", "caption", "caption-small", "caption-paper"]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    root = RELEASE.unpack(tmp_path_factory.mktemp("release-1"))
    yield root
    shutil.rmtree(root)  # Hundreds of megabytes of zeros.


@pytest.fixture
def root(unpacked):
    """Shared, so a test may add to it but change nothing that another reads."""
    with working_in(unpacked):
        yield unpacked


@pytest.fixture
def own_root(tmp_path):
    with working_in(RELEASE.unpack(tmp_path / "release-1")) as root:
        yield root
    shutil.rmtree(root)


@pytest.fixture(scope="module")
def server(unpacked):
    with serving(*(unpacked / folder for folder in ("runs/pragmatic", "runs/constrained", "models"))) as addresses:
        yield addresses


@pytest.fixture(scope="module")
def program():
    return types.SimpleNamespace(**runpy.run_path(str(RELEASE.folder / "program.py")))


def assert_same_signatures(model, method, without=()):
    new = signatures_of(model)
    for name, signature in SIGNATURES[method].items():
        if name not in without:
            assert new[name]["inputs"] == signature["inputs"], name
            assert_holds(new[name]["outputs"], signature["outputs"], where=name)


def assert_same_keys(new, before, where):
    if isinstance(before, dict):
        assert before.keys() <= new.keys(), where
        for key in before:
            assert_same_keys(new[key], before[key], f"{where}/{key}")


def cache_entries():
    """A file or row that is computed again is replaced, and so gets another number."""
    entries = {path: path.stat().st_ino for path in Path("cache").rglob("*.npz")}
    for path in Path("cache").rglob("*.sqlite"):
        with closing(sqlite3.connect(path)) as database:
            entries[path] = "a database"
            entries |= {(path, text): row for row, text in database.execute("SELECT rowid, text FROM vectors")}
    return entries


@contextmanager
def finding_in_the_cache(*networks):
    before, times = cache_entries(), {path: path.stat().st_mtime for path in Path("cache").rglob("*.npz")}
    yield
    after = cache_entries()
    # Another speaker may think of other phrases, so texts may be added, but only to the same database.
    added = [key for key in after.keys() - before.keys() if isinstance(key, Path)]
    assert added == []
    assert before.items() <= after.items()
    # Reading an entry renews its time, for pruning.
    read = {path.parts[2].rpartition("-")[0] for path, time in times.items() if path.stat().st_mtime > time}
    assert read >= set(networks)


@pytest.mark.parametrize("line", (RELEASE.folder / "commands.txt").read_text().splitlines())
def test_every_flag_is_still_accepted(line, capsys):
    """The parser complains of an unknown flag last, so it accepted the rest, and nothing is run."""
    own, dashes, for_beam = line.partition(" -- ")
    with pytest.raises(SystemExit):
        cli.main(f"{own} --no-such-flag{dashes}{for_beam}".split())
    assert re.search(r"unrecognized arguments: --no-such-flag(\.|$)", capsys.readouterr().err)


def test_the_version_is_printed(capsys):
    with pytest.raises(SystemExit):
        cli.main(["--version"])
    assert capsys.readouterr().out == f"deixis {api.__version__}\n"


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_recipe_still_takes_every_key(root, recipe):
    def flat(settings, prefix=""):
        for key, value in settings.items():
            yield from flat(value, f"{prefix}{key}.") if value and isinstance(value, dict) else [(prefix + key, value)]

    settings = dict(flat(json.loads(Pipeline(recipe).plan)["recipe"]))
    # The recipe is checked before the data is looked for.
    for more, complaint in [({}, "no-such-data"), ({"no_such_key": 1}, "no_such_key")]:
        with pytest.raises(api.DeixisError, match=complaint):
            api.run(recipe, data="no-such-data", out="unused", settings=settings | more)


@pytest.mark.parametrize(
    "name", [*RECIPES[:4], "semi-supervised", *(pytest.param(name, marks=pytest.mark.large) for name in RECIPES[4:])]
)
def test_every_task_of_a_compiled_pipeline_still_names_a_stage(root, name):
    assert_every_task_names_a_stage(name)


@pytest.mark.large
@pytest.mark.parametrize("method", MODELS)
def test_an_old_model_is_served_with_its_old_answers(root, server, method):
    address, rest = server
    name = Path(MODELS[method]).parent.name
    with api.Client(address, name) as client:
        for signature, answer in ANSWERS["served"][method].items():
            inputs = old.request_for(SIGNATURES[method][signature]["inputs"])
            assert_holds(plain(client.predict(signature, inputs)), answer, where=signature)

    inputs = old.request_for(SIGNATURES[method]["serving_default"]["inputs"])
    photo = {"b64": base64.b64encode(inputs.pop("image_bytes")[0]).decode()}
    body = json.dumps({"inputs": plain(inputs) | {"image_bytes": [photo]}}).encode()
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"{rest}/v1/models/{name}:predict", body, timeout=60
    ) as response:
        assert_holds(json.load(response)["outputs"], ANSWERS["served"][method]["serving_default"])


@pytest.mark.large
@pytest.mark.parametrize("line", ANSWERS["commands"], ids=lambda line: f"{line.split()[0]} {line.split()[-1]}")
def test_a_command_prints_the_json_that_it_printed(root, line, monkeypatch):
    monkeypatch.setenv("PATH", "")  # No Java, as when the answers were stored.
    expected = json.loads(RELEASE.moved(json.dumps(ANSWERS["commands"][line]), root))
    assert_holds(deixis_json(*shlex.split(line)), expected)


@pytest.mark.large
@pytest.mark.parametrize("part", ["locating", "describing", "captioning", "teaching"])
def test_the_program_runs(root, program, part):
    getattr(program, part)()


@pytest.mark.large
def test_the_program_calls_a_server(root, program, server):
    program.calling(server[0])


@pytest.mark.large
def test_the_program_fine_tunes_a_taught_captioner_which_keeps_its_word(root, program):
    with finding_in_the_cache("siglip-patches"):
        result = program.training()
    assert_same_signatures(result.model, "constrained")
    assert (
        read_json("runs/constrained/run.json")["artifacts"].keys()
        <= read_json("program/run/run.json")["artifacts"].keys()
    )
    assert_same_keys(read_json("program/run/metrics.json"), read_json("runs/constrained/metrics.json"), "metrics")
    # One tiny step could teach neither the word nor the grammar.
    assert re.match("an otters? on the", api.caption("words/otter/0.jpg", model=result.model)[0].text)


@pytest.mark.large
def test_old_taught_words_survive_another_and_a_rollback_returns_to_them(root):
    def said(word):
        photo = f"words/{word}/0.jpg"
        texts = api.caption(photo, model="more")[0].text, api.describe(photo, [(0, 0, 64, 64)], model="more")[0].text
        return [word in text for text in texts]

    shutil.copytree("taught", "more")
    expected = [
        each | {"model": str(root / "more" / Path(each["model"]).parent.name / "2")} for each in ANSWERS["teach"]
    ]
    taught = deixis_json("teach", "words/umbra", "--model", "more", "--out", "more")
    # The check now counts a word's nearest known kinds too, so it expects a lower precision.
    assert all(0.9 < new["precision"] <= old.pop("precision") for new, old in zip(taught, expected, strict=True))
    assert_holds(taught, expected, tolerance=0.02)
    assert (said("otter"), said("umbra")) == ([True, True], [True, True])
    for name in ("caption", "refexp"):
        succeed(f"rollback more --name {name}")
    assert (said("otter"), said("umbra")) == ([True, True], [False, False])


@pytest.mark.large
def test_an_old_run_is_run_again_from_its_cache_then_taught_and_rolled_back(own_root):
    run = Path("runs/pragmatic")
    stages, metrics = read_json(run / "run.json")["artifacts"], read_json(run / "metrics.json")
    with finding_in_the_cache("detr", "siglip-patches", "siglip-crops"):
        # The new model must meet the old one at the gate, and needn't beat it.
        result = api.run(run / "recipe.yaml", data="data/refexp", out=run, settings={"gate.max_drop": 1})
    assert result.refusals == []
    assert read_json(run / "run.json")["artifacts"].keys() == stages.keys()
    assert_same_keys(read_json(run / "metrics.json"), metrics, "metrics")
    assert_same_signatures(result.model, "pragmatic")

    (taught,) = api.teach("words/umbra", models=MODELS["pragmatic"], out=run / "serving")
    assert "umbra" in api.describe("words/umbra/0.jpg", [(0, 0, 64, 64)], model=run)[0].text
    for _ in range(int(Path(taught.model).name) - 1):
        said = succeed(f"rollback {run}")
    assert "version 1" in said


@pytest.mark.large
def test_the_published_networks_features_and_proposals_are_found_in_the_cache(root):
    with finding_in_the_cache("detr", "resnet18"):
        Pipeline("refexp-small").run("feature-gen")


@pytest.mark.large
@pytest.mark.parametrize(("method", "last"), [("mmi", "reporter"), ("dcc", "exporter"), ("pragmatic", "exporter")])
def test_a_compiled_pipeline_fine_tunes_an_old_model(root, method, last):
    """Each takes one tiny step, so only the old weights can give the old answers. The gates are slow, so run once."""
    pipeline = Pipeline(f"tune-{method}")
    with finding_in_the_cache("siglip-patches" if method == "pragmatic" else "resnet18"):
        output = pipeline.run(last)
    if last == "reporter":
        stages = read_json(pipeline.folder / "run.json")["artifacts"]
        assert (stages.keys(), pipeline.figures["published"]) == (set(map(pipeline.stage, pipeline.tasks)), 1)
        assert Path(f"{pipeline.folder}.report").read_bytes() == (output / "report.html").read_bytes()

    (graph,) = Path(pipeline.made["exporter"].metadata["location"]).rglob("saved_model.pb")
    assert_same_signatures(graph.parent, method, without=("detect", "find"))
    if method == "pragmatic":  # Today's model chooses its phrases differently, so its heads are compared instead.
        for head in ("listener", "context_speaker"):
            old_weights, weights = (
                load_file(Path(model, f"assets.extra/trained/{head}.safetensors"))
                for model in (MODELS[method], graph.parent)
            )
            for name, values in old_weights.items():
                np.testing.assert_allclose(weights[name], values, atol=2e-3)
        return
    line = next(line for line in ANSWERS["commands"] if line.startswith(("describe", "caption")) and method in line)
    assert_holds(deixis_json(*shlex.split(line)[:-1], graph.parent), ANSWERS["commands"][line], tolerance=0.02)


@pytest.mark.large
def test_an_old_label_folder_is_data(root, monkeypatch):
    monkeypatch.setenv("PATH", "")  # METEOR is slow.
    kept = read_json("labelled/metrics.json")["verdicts"]["fine"]
    figures = deixis_json("evaluate", "--data", "labelled", "--split", "train", "--results", "labelled/toolbox.json")
    assert (figures["entries_scored"] + figures["entries_not_in_the_split"], figures["entries_missing"]) == (kept, 0)
    assert figures["scores"]["model-labelled"]["text"]["rouge_l"] == 1


def test_label_resumes_in_an_old_folder(root):
    shutil.copytree("labelled", "resumed", symlinks=True)
    shards = {path: path.stat().st_ino for path in Path("resumed/.label-shards").iterdir()}
    Path("resumed/model-labelled.csv").unlink()
    assert "12 of 12 photos were done" in succeed(f"{old.LABEL} --out resumed")
    assert {path: path.stat().st_ino for path in Path("resumed/.label-shards").iterdir()} == shards
    for name in ("model-labelled.csv", "review.csv", "toolbox.json"):
        assert Path("resumed", name).read_text() == Path("labelled", name).read_text()
