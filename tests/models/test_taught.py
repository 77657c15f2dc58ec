import numpy as np
import pytest

from deixis import DeixisError
from deixis.api.defaults import shipped_model
from deixis.models.few_shot.background import (
    BACKGROUND_FILE,
    FEWEST_PHOTOS,
    VECTORS_KEPT,
    BackgroundSampler,
    GaussianMixture,
    l2_normalize,
)
from deixis.models.few_shot.fitting import NEAREST_KINDS, FewShotLearner, LinearProbe, logits
from deixis.models.few_shot.known import KnownWords
from deixis.models.few_shot.support import SupportSet, SupportSets
from deixis.models.few_shot.table import TaughtTable
from deixis.models.few_shot.words import WORDS_FILE, TaughtWord, read_taught, write_taught
from deixis.models.weights import read_arrays, write_arrays
from deixis.serving.export.card import TRAINED_WEIGHTS

WIDTH = 64
NAMES = ("common", "dog", "car", "cup", "bed", "otter", "paws", "nonsense")
LOOKS = dict(zip(NAMES, np.eye(WIDTH, dtype="f"), strict=False))
LOOKS["otter text"] = LOOKS["otter"] + 0.4 * LOOKS["dog"]
KNOWN = KnownWords(list(NAMES[1:5]), np.stack([LOOKS[name] for name in NAMES[1:5]]), list(NAMES[1:5]))
OTTER = 0.4 * LOOKS["dog"] + LOOKS["otter"]
STORED = (
    "format_version\t1\nword\tsea otter,\nplural\tsea otters,\narticle\ta,\nlike\tdog,\nweights\tAACAPwAAAEAAAEDA\n"
)


def photos(look, count, seed):
    return l2_normalize(
        LOOKS["common"] + look + 0.06 * np.random.default_rng(seed).standard_normal((count, WIDTH), "f")
    )


ORDINARY = np.concatenate([photos(LOOKS[name], 100, seed) for seed, name in enumerate(KNOWN.kinds)])


def support(word, shown, not_shown=(), text="nonsense"):
    sides = [
        {f"{word} {side} {i}": np.stack([v, v]) for i, v in enumerate(each)}
        for side, each in enumerate((shown, not_shown))
    ]
    return SupportSets({word: SupportSet(LOOKS[text], tuple(sides[0]), tuple(sides[1]))}, sides[0] | sides[1])


def learner(examples):
    return FewShotLearner(examples, GaussianMixture.of(ORDINARY, range(len(ORDINARY))), KNOWN)


def passing(weights, vectors):
    return np.mean(logits(weights, vectors) > 0)


@pytest.mark.parametrize("count", [1, 2, 10])
def test_a_word_is_learnt_from_few_photos_and_checked_from_five(count):
    taught = learner(support("otter", photos(OTTER, count, seed=5), text="otter text"))
    weights, check = taught.weights("otter"), taught.check("otter")
    assert (passing(weights, photos(OTTER, 200, seed=6)) > 0.95, passing(weights, ORDINARY)) == (True, 0)
    assert (taught.like("otter"), check.lookalike) == ("dog", None)
    assert (check.precision, check.recall) == ((pytest.approx(1, abs=0.03), 1) if count >= 5 else (None, None))


OKAPI = LOOKS["dog"] + 0.5 * LOOKS["otter"] + LOOKS["paws"]
"""Where `paws` is the setting that all of its photos share."""


def test_a_word_taught_alone_is_told_from_the_nearest_known_kind_in_the_same_setting(monkeypatch):
    examples, dogs = (
        support("okapi", photos(OKAPI, 10, seed=5)),
        photos(LOOKS["dog"] + 0.5 * LOOKS["paws"], 200, seed=6),
    )
    weights = learner(examples).weights("okapi")
    assert passing(weights, dogs) < 0.05
    assert passing(weights, photos(OKAPI, 200, seed=7)) > 0.95
    monkeypatch.setattr(FewShotLearner, "_nearest_kinds", lambda *_: {})
    assert passing(learner(examples).weights("okapi"), dogs) > 0.1


def test_the_check_names_the_nearest_kinds_and_counts_their_negatives_that_pass(monkeypatch):
    taught = learner(support("okapi", photos(OKAPI, 10, seed=5)))
    check = taught.check("okapi")
    assert check.nearest[0] == "dog"
    assert len(check.nearest) == NEAREST_KINDS
    assert check.lookalike is None
    # Now about half of the negatives are mostly the word's own photo, and pass.
    monkeypatch.setattr("deixis.models.few_shot.fitting.CHECK_MIXUP", 1.0)
    check = taught.check("okapi")
    assert check.precision == pytest.approx(1 / (1 + 0.5), abs=0.05)
    assert check.lookalike in check.nearest


@pytest.mark.parametrize(("word", "look"), [("rex", LOOKS["dog"] + 0.1 * LOOKS["paws"]), ("guide dog", OKAPI)])
def test_a_word_for_a_sort_of_a_known_kind_is_not_fitted_against_that_kind(word, look):
    shown = photos(look, 10, seed=5)
    taught, probe = learner(support(word, shown)), LinearProbe(GaussianMixture.of(ORDINARY, range(len(ORDINARY))))
    plain = probe.fit(LOOKS["nonsense"], np.stack([shown, shown], axis=1), shown[:0])
    assert taught.check(word).nearest == ()
    np.testing.assert_array_equal(taught.weights(word), plain)


def test_a_word_is_not_among_its_own_nearest_names():
    text = LOOKS["dog"] + 0.5 * LOOKS["cup"] + 0.2 * LOOKS["bed"]
    np.testing.assert_array_equal(KNOWN.nearest_names("pup", text, 2), [LOOKS["dog"], LOOKS["cup"]])
    np.testing.assert_array_equal(KNOWN.nearest_names("dog", text, 2), [LOOKS["cup"], LOOKS["bed"]])


def test_a_model_without_kinds_can_be_taught():
    background, known = GaussianMixture.of(ORDINARY, range(len(ORDINARY))), KnownWords(KNOWN.words, KNOWN.vectors, [])
    weights = FewShotLearner(support("otter", photos(OTTER, 10, seed=5)), background, known).weights("otter")
    assert passing(weights, photos(OTTER, 200, seed=6)) > 0.95


def test_a_name_that_the_photos_do_not_bear_out_is_ignored():
    weights = learner(support("biscuit", photos(OTTER, 10, seed=5))).weights("biscuit")
    assert passing(weights, photos(2 * LOOKS["nonsense"], 100, seed=6)) == 0


def test_photos_of_what_it_is_not_and_later_words_tell_it_from_a_lookalike():
    otters, beaver = photos(OTTER, 10, seed=5), OTTER + 0.5 * LOOKS["paws"]
    beavers, alone = photos(beaver, 10, seed=6), support("otter", otters)
    supports = (alone, support("otter", otters, beavers), alone | support("beaver", beavers))
    weights = [learner(each).weights("otter") for each in supports]
    assert [round(passing(each, photos(beaver, 200, seed=7)), 1) for each in weights] == [1, 0, 0]
    assert min(passing(each, photos(OTTER, 200, seed=8)) for each in weights) > 0.9


def test_the_check_names_the_known_or_taught_word_that_the_photos_pass_for():
    assert learner(support("blorp", photos(LOOKS["cup"], 10, seed=5))).check("blorp").lookalike == "cup"
    twins = support("otter", photos(OTTER, 20, seed=5)) | support("twin", photos(OTTER, 20, seed=6))
    check = learner(twins).check("twin")
    assert (check.lookalike, check.precision < 0.3) == ("otter", True)


def test_teaching_a_word_again_adds_photos_and_the_later_verdict_holds(tmp_path):
    vectors = {digest: np.full((2, WIDTH), index, "f") for index, digest in enumerate("abcd")}
    first, later = (
        SupportSets({"w": SupportSet(OTTER, *sides)}, vectors) for sides in ((("a", "b"), ("c",)), (("c", "d"), ("b",)))
    )
    (first | later).write(tmp_path)
    both = SupportSets.read(tmp_path)
    assert (both.supports["w"].shown, both.supports["w"].not_shown, both.photos["d"][0, 0]) == (
        ("a", "c", "d"),
        ("b",),
        3,
    )


def test_the_background_is_a_fair_sample_of_a_long_stream(tmp_path):
    background = BackgroundSampler()
    for name, count in (("dog", VECTORS_KEPT), ("car", 3 * VECTORS_KEPT)):
        for number, vector in enumerate(photos(LOOKS[name], count, seed=0)[:, :8]):
            background.add(vector[None], f"{name} {number}")
    background.write(tmp_path)
    drawn = GaussianMixture.read(tmp_path).sample(4_000, seed=0)
    assert np.mean(drawn[:, 1] > drawn[:, 2]) == pytest.approx(0.25, abs=0.03)


def test_no_cluster_of_the_background_is_of_one_photo_or_a_few():
    lone, boxes_of_one_photo = photos(LOOKS["paws"], 1, seed=0), photos(LOOKS["otter"], 40, seed=1)
    vectors = np.concatenate([ORDINARY, lone, boxes_of_one_photo])
    background = GaussianMixture.of(vectors, [*range(len(ORDINARY)), "lone", *["crowd"] * 40])
    assert (background.shares * len(vectors)).round().min() >= FEWEST_PHOTOS
    for own in (lone[0], boxes_of_one_photo.mean(axis=0)):
        assert np.linalg.norm(background.centres - own, axis=1).min() > 0.05


def test_an_old_background_loses_its_clusters_of_one_photo_and_keeps_the_rest(tmp_path):
    centres, counts = np.eye(4, dtype="f"), np.array([40, 1, 4, 19])
    write_arrays(tmp_path / BACKGROUND_FILE, {"centres": centres, "shares": counts / 64, "spread": centres})
    merged = GaussianMixture.read(tmp_path)
    np.testing.assert_allclose(merged.centres, [[1, 0, 0, 0], [0, 0.2, 0.8, 0], [0, 0, 0, 1]])
    np.testing.assert_allclose(merged.shares * 64, [40, 5, 19])


@pytest.mark.parametrize("task", ["caption", "refexp"])
def test_no_centre_of_a_shipped_background_is_a_photos_own_unit_vector(task):
    (centres,) = read_arrays(shipped_model(task) / TRAINED_WEIGHTS / BACKGROUND_FILE, "centres")
    assert np.linalg.norm(centres, axis=1).max() < 0.99


def test_format_1_is_read_and_written_and_a_graph_sees_the_same(tmp_path):
    write_taught(tmp_path, [TaughtWord("sea otter", "sea otters", "a", "dog", np.array([1, 2, -3]))])
    assert (tmp_path / WORDS_FILE).read_text() == STORED
    table, vectors = TaughtTable(read_taught(tmp_path)), np.float32([[1, 0], [0, 2]])
    texts = [table.texts(field).numpy().tolist() for field in ("word", "plural", "article", "like")]
    assert texts == [[b"sea otter"], [b"sea otters"], [b"a"], [b"dog"]]
    assert (table.logits(vectors).numpy().tolist(), TaughtTable().logits(vectors).shape) == ([[-2], [1]], (2, 0))


@pytest.mark.parametrize(
    ("content", "message"),
    [(STORED.replace("\t1", "\t2"), "Upgrade"), (STORED[:-4], "damaged"), (STORED.replace("dog,", ""), "damaged")],
)
def test_a_newer_or_damaged_file_is_refused(tmp_path, content, message):
    (tmp_path / WORDS_FILE).write_text(content)
    with pytest.raises(DeixisError, match=message):
        read_taught(tmp_path)
