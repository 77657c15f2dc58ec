import keras
import numpy as np
import pytest
import tensorflow as tf

from deixis import DeixisError
from deixis.models.caption.dcc.batches import unpaired_sentences
from deixis.models.layers import dense
from deixis.models.lexicon import Lexicon, batch_sentences
from deixis.models.settings import TrainingSettings
from deixis.models.training.loop import Task, train_task
from deixis.models.training.objective import make_optimizer
from deixis.pipeline.recipe_files import load_recipe

SETTINGS = TrainingSettings(epochs=3, batch_size=4, learning_rate=0.1)


def task_with(scores):
    """A regression with dropout, whose figure on val is the next of `scores`."""
    keras.utils.set_random_seed(0)
    model, seen = keras.Sequential([keras.Input((3,)), keras.layers.Dropout(0.3), dense(3, 1)]), []
    data = tf.data.Dataset.from_tensor_slices(np.random.default_rng(0).normal(size=(16, 3)).astype("float32"))

    def validate():
        seen.append(model.get_weights()[0])
        return {"val_precision": scores.pop(0)}

    def loss(batch, training):
        return (model(batch, training=training)[:, 0] - batch[:, 0]) ** 2

    return Task(model, loss, lambda seed: data.shuffle(16, seed).batch(4), validate), seen


def test_keeps_the_best_epoch_and_logs_each(tmp_path):
    task, seen = task_with([0.1, 0.9, 0.5])
    history, best_epoch = train_task(task, SETTINGS, tmp_path, tmp_path / "logs")
    assert best_epoch == 2
    assert history[-1]["train_loss"] < history[0]["train_loss"]
    np.testing.assert_array_equal(task.model.get_weights()[0], seen[1])
    events = tf.compat.v1.train.summary_iterator(str(next((tmp_path / "logs").iterdir())))
    assert [e.step for e in events for value in e.summary.value if value.tag == "val_precision"] == [1, 2, 3]


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    whole, _ = task_with([0.1, 0.2, 0.3])
    train_task(whole, SETTINGS, tmp_path / "whole", tmp_path)
    with pytest.raises(IndexError):
        train_task(task_with([0.1])[0], SETTINGS, tmp_path / "broken", tmp_path)
    resumed, seen = task_with([0.2, 0.3])
    train_task(resumed, SETTINGS, tmp_path / "broken", tmp_path)
    assert len(seen) == 2
    np.testing.assert_array_equal(resumed.model.get_weights()[0], whole.model.get_weights()[0])


def test_a_diverging_run_stops_with_advice(tmp_path):
    wild = TrainingSettings(optimizer="sgd", learning_rate=1e30, batch_size=4)
    with pytest.raises(DeixisError, match="Lower the learning rate"):
        train_task(task_with([0.0] * 8)[0], wild, tmp_path, tmp_path)


def test_the_papers_rate_halves_every_50000_steps():
    optimizer = make_optimizer(load_recipe("refexp-paper").training, total_steps=1)
    for step, rate in ((49_999, 0.01), (50_000, 0.005), (100_000, 0.0025)):
        optimizer.iterations.assign(step)
        assert float(optimizer.learning_rate) == pytest.approx(rate)
    assert (type(optimizer), optimizer.global_clipnorm) == (keras.optimizers.SGD, 10)


def test_an_epoch_reaches_every_sentence_however_many_lengths_there_are(tmp_path):
    model, lengths = dense(1, 1), []
    examples = tf.data.Dataset.range(2, 24).map(lambda length: {"tokens": tf.fill([length], 5)})

    def loss(batch, training):
        tf.py_function(lambda tokens: lengths.extend(np.count_nonzero(tokens, axis=1)), [batch["tokens"]], [])
        return model(tf.ones([1, 1]))

    task = Task(model, loss, lambda seed: batch_sentences(examples, 64, seed), lambda: {"val_loss": 0})
    train_task(task, TrainingSettings(epochs=1), tmp_path, tmp_path)
    assert sorted(lengths) == list(range(2, 24))


def test_short_epochs_draw_from_all_of_a_corpus(tmp_path):
    (shard := tmp_path / "text.txt").write_text("early\n" * 9_000 + "late\n" * 3_000)
    lexicon = Lexicon(["early", "late"])
    (batch,) = unpaired_sentences([shard], lexicon, max_words=5, batch_size=200, seed=0).take(1)
    assert set(lexicon.decode(batch["tokens"]).numpy()) == {b"early", b"late"}
