"""What publishing does with taught words and with private files, on models that have nothing else."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from deixis.api.running import run_inputs
from deixis.components.artifacts import SavedModel
from deixis.components.exporter import Importer
from deixis.components.release import Pusher, Resolver
from deixis.components.stage import Stage
from deixis.core.files import write_stored, write_text
from deixis.core.storage import files_below
from deixis.models.few_shot.background import GaussianMixture
from deixis.models.few_shot.fitting import logits
from deixis.models.few_shot.support import COUNTS_FILE, photo_counts
from deixis.models.few_shot.words import read_taught, write_taught
from deixis.pipeline import local_runner
from deixis.pipeline.graph import earlier_model
from deixis.pipeline.local_runner import LocalRunner
from deixis.pipeline.recipe_files import load_recipe
from deixis.serving.export.card import TRAINED_WEIGHTS, write_card
from deixis.serving.export.private import PRIVATE_NAMES, REHEARSAL, TAUGHT_EXAMPLES
from deixis.serving.export.taught_versions import TaughtModel
from deixis.serving.runtime.versions import list_versions, roll_back
from tests.models.test_taught import KNOWN, LOOKS, ORDINARY, OTTER, photos, support

WORDS = {"otter": OTTER, "paws": LOOKS["paws"]}


class Model(Stage[SavedModel]):
    produces = SavedModel
    id: str
    encoder: int = 1
    words_of: str = ""
    """A version, as for `--init-from`."""

    def run(self, context, output):
        trained = output.model / TRAINED_WEIGHTS
        write_card(output.model, {"id": self.id, "task": "refexp"}, "")
        for file in (output.model / "saved_model.pb", trained / REHEARSAL.weights):
            write_text(file, self.id)
        write_text(REHEARSAL.place(output.path, trained) / "memory.safetensors", f"crops of {self.id}")
        replace(KNOWN, vectors=KNOWN.vectors * self.encoder).write(trained)
        GaussianMixture.of(ORDINARY, range(len(ORDINARY))).write(trained)
        words = read_taught(context.run / self.words_of / TRAINED_WEIGHTS) if self.words_of else []
        for folder in (output.model / "assets", *[trained] * bool(words)):
            write_taught(folder, words)


class Served:
    def __init__(self, run, base):
        self.run, self.base = run, base

    def push(self, model_id, **options):
        model = Model(id=model_id, **options)
        served = Resolver(model=model, destination=self.base)
        return LocalRunner(self.run).run(Pusher(model=model, served=served, gates=(), destination=self.base)).refusals

    def teach(self, word, seed=0):
        model, new = TaughtModel.read(self.newest), support(word, photos(WORDS[word], 3, seed))
        renamed = {f"{name} {seed}": vectors for name, vectors in new.photos.items()}
        new = replace(new, photos=renamed, supports={word: replace(new.supports[word], shown=tuple(renamed))})
        replace(model, examples=model.examples | new).publish(self.base)

    def forget(self, word):
        model = TaughtModel.read(self.newest)
        replace(model, examples=model.examples.without([word])).publish(self.base)

    @property
    def newest(self):
        return list(list_versions(self.base).values())[-1]

    @property
    def state(self):
        """The newest version's number and graph, and the photo count of each word that it recognises."""
        counts = photo_counts(self.newest / TRAINED_WEIGHTS)
        for each in (words := read_taught(self.newest / "assets")):
            assert (logits(each.weights, photos(WORDS[each.word], 20, seed=9)) > 0).all()
            assert (logits(each.weights, ORDINARY) < 0).all()
        assert not [name for name in files_below(self.base) if name.endswith(PRIVATE_NAMES)] or self.has_old_versions
        return (
            int(self.newest.name),
            (self.newest / "saved_model.pb").read_text(),
            {w.word: counts[w.word] for w in words},
        )

    has_old_versions = False

    def as_in_release_2(self):
        """Puts the newest version's private files inside it."""
        for files in (TAUGHT_EXAMPLES, REHEARSAL):
            files.copy(files.find(self.newest), self.newest / TRAINED_WEIGHTS)
        (self.newest / TRAINED_WEIGHTS / COUNTS_FILE).unlink()
        shutil.rmtree(self.run / "private")
        self.has_old_versions = True


@pytest.fixture
def served(tmp_path, monkeypatch):
    monkeypatch.setattr(local_runner, "code_version", lambda *_: "")
    served = Served(tmp_path / "run", tmp_path / "run/serving/refexp")
    served.push("a")
    return served


@pytest.mark.parametrize("place", ["run", "elsewhere", "bucket"])
def test_a_new_model_has_the_taught_words_and_their_photos_still_add_up(served, tmp_path, bucket, place):
    served.base = {"run": served.base, "elsewhere": tmp_path / "models/refexp", "bucket": bucket / "refexp"}[place]
    served.push("a")
    served.teach("otter")
    assert served.push("a") == []
    assert served.state == (2, "a", {"otter": 3})
    assert served.push("b") == served.push("b") == []
    assert served.state == (3, "b", {"otter": 3})
    served.teach("otter", seed=1)
    assert served.state == (4, "b", {"otter": 6})
    assert not TaughtModel.read(served.newest).examples.classifiers
    assert not [name for name in files_below(served.base.parent) if "memory" in name]


def test_a_forgotten_or_rolled_back_word_stays_away(served):
    served.teach("otter")
    served.teach("paws")
    roll_back(served.base)
    assert served.push("a") == served.push("b") == []
    assert served.state == (4, "b", {"otter": 3})
    served.forget("otter")
    served.push("c", words_of="serving/refexp/2")
    assert served.state == (6, "c", {})


def test_a_model_that_was_rolled_back_with_its_carried_words_is_not_published_again(served):
    served.teach("otter")
    served.push("b")
    roll_back(served.base)
    assert served.push("b") == ["This very model was version 3, which was rolled back."]


def test_a_model_with_another_encoder_is_refused_until_the_words_are_forgotten(served):
    served.teach("otter")
    (refusal,) = served.push("b", encoder=-1)
    assert "was taught 'otter', which the new model would lose" in refusal
    served.forget("otter")
    assert served.push("b", encoder=-1) == []


def test_without_their_vectors_words_are_kept_and_gain_photos(served, capsys):
    served.teach("otter")
    shutil.rmtree(served.run / "private")
    (before,) = read_taught(served.newest / "assets")
    served.push("b")
    served.teach("paws")
    np.testing.assert_array_equal(read_taught(served.newest / "assets")[0].weights, before.weights)
    served.teach("otter", seed=1)
    assert served.state == (5, "b", {"otter": 6, "paws": 3})
    assert "Its words are kept as they are" in capsys.readouterr().err


@pytest.mark.parametrize("step", ["teach", "push"])
def test_an_old_versions_private_files_reach_no_new_one(served, step):
    served.teach("otter")
    served.as_in_release_2()
    served.teach("otter", seed=1) if step == "teach" else served.push("b")
    assert served.state[::2] == (3, {"otter": 6 if step == "teach" else 3})
    assert not [name for name in files_below(served.newest) if name.endswith(PRIVATE_NAMES)]
    assert not TaughtModel.read(served.newest).examples.classifiers


@pytest.mark.parametrize("kept", ["private", "serving/refexp/2/assets.extra/trained", "artifacts/detector_trainer/x"])
def test_init_from_finds_the_crops_of_the_very_version(served, tmp_path, kept):
    served.teach("otter")
    served.push("b")
    if kept != "private":
        write_text(served.run / kept / REHEARSAL.weights, "a")
        write_text(served.run / kept / "memory.safetensors", "crops of a")
        shutil.rmtree(served.run / "private")
    moved = served.run.rename(tmp_path / "moved")
    imported = LocalRunner(tmp_path / "next").run(
        Importer(model=moved / "serving/refexp/1", task="refexp", backbone=None)
    )
    assert (imported.path / "memory.safetensors").read_text() == "crops of a"


def test_init_from_a_run_that_pushed_elsewhere_finds_the_model_and_its_crops(served, tmp_path):
    run, base = tmp_path / "pushing", tmp_path / "models/refexp"
    Served(run, base).push("c")
    write_stored(run / "run.json", {})
    write_stored(run / "metrics.json", {"release": {"path": str(base / "1")}})
    recipe, unused = load_recipe("refexp-classes"), dict.fromkeys(("text", "objects", "name", "push_to"))
    importer = earlier_model(recipe, run_inputs(recipe, [tmp_path], tmp_path / "next", init_from=run, **unused))
    assert (LocalRunner(tmp_path / "next").run(importer).path / "memory.safetensors").read_text() == "crops of c"
