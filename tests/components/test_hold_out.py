import json
import re
from collections import Counter

import numpy as np
import pytest
from gensim.models import KeyedVectors

from deixis import DeixisError
from deixis.components.caption.concepts import mine_concepts, one_from_each_cluster
from deixis.components.caption.text import read_word2vec
from deixis.demo.datasets import write_caption_data
from deixis.pipeline.graph import RunInputs, in_order
from deixis.pipeline.local_runner import LocalRunner
from deixis.pipeline.recipe_files import load_recipe, training_graph

HELD_OUT = re.compile(
    r"\b(bottles?|bus|buss?es|couch(es)?|sofas?|microwaves?|pizzas?|rac(k|qu)ets?|suitcases?|luggages?|zebras?)\b", re.I
)


def run_up_to(name, data, folder, **settings):
    graph = training_graph(load_recipe("caption-small", settings), RunInputs((data,), folder)).scores
    return LocalRunner(folder).run(next(stage for stage in in_order(graph) if stage.name == name))


def test_no_held_out_word_reaches_the_paired_data(shared_data, tmp_path):
    graph = training_graph(load_recipe("caption-small"), RunInputs((shared_data / "captions",), tmp_path))
    paired = LocalRunner(tmp_path).run(graph.scores.baseline.paired.examples)
    assert [c.text for photo in paired.photos() for c in photo.captions if HELD_OUT.search(c.text)] == []
    captions = json.loads((shared_data / "captions/captions_train.json").read_text())["annotations"]
    naming = {caption["image_id"] for caption in captions if HELD_OUT.search(caption["caption"])}
    assert {photo.id for photo in paired.photos("train")} == {caption["image_id"] for caption in captions} - naming


@pytest.fixture
def drawn(tmp_path):
    write_caption_data(tmp_path, {"train": 16, "val": 4}, sentences=1, examples=1)
    return tmp_path / "captions"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hold_out": "okapi"}, "No classifier can be learnt for okapi"),
        ({"hold_out": "star", "classifier.new_words_from": "folders"}, "No classifier can be learnt for star"),
        ({"hold_out": "star", "word_vectors.min_count": 30}, "no word vector for star"),
        ({"hold_out": "star", "sources.star": "kit"}, "Did you mean 'kite'"),
    ],
)
def test_a_word_that_cannot_be_learnt_is_refused_by_name(settings, message, drawn, tmp_path):
    with pytest.raises(DeixisError, match=message):
        run_up_to("source_picker", drawn, tmp_path / "run", **settings)


def test_concepts_are_the_commonest_nouns_verbs_and_adjectives_with_plurals_joined():
    tagged = {"the": ("DT", 99), "dog": ("NN", 6), "dogs": ("NNS", 5), "runs": ("VBZ", 9), "red": ("JJ", 8)}
    tagged |= {"grass": ("NN", 7), "on": ("IN", 50), "hat": ("NN", 1)}
    concepts = mine_concepts({word: Counter({tag: count}) for word, (tag, count) in tagged.items()}, count=4)
    assert [concept.forms for concept in concepts] == [("dog", "dogs"), ("runs",), ("red",), ("grass",)]


@pytest.fixture
def vectors():
    angles = {"dog": 0.0, "cat": 0.1, "cow": 0.2, "bat": 1.4, "racket": 1.5, "ball": 1.6}
    vectors = KeyedVectors(2)
    vectors.add_vectors(list(angles), [[np.cos(angle), np.sin(angle)] for angle in angles.values()])
    return vectors


def test_clustering_takes_the_central_word_of_each_cluster(vectors):
    categories = ["dog", "cat", "cow", "baseball bat", "tennis racket", "sports ball", "toaster"]
    assert one_from_each_cluster(categories, vectors, 2) == ["cat", "racket"]


@pytest.mark.parametrize(("name", "binary"), [("v.bin", True), ("v.txt", False), ("v.bin.gz", True)])
def test_a_users_word2vec_file_is_read_in_either_form(vectors, name, binary, tmp_path):
    vectors.save_word2vec_format(str(tmp_path / name), binary=binary)
    np.testing.assert_allclose(read_word2vec(tmp_path / name)["racket"], vectors["racket"])
