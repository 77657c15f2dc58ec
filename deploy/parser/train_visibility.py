"""Trains the head that says whether a photo could show a word: `python -m deploy.parser.train_visibility DATA`.

It learns from the lists in visibility/, and from the attributes and nouns of the parser's labelled phrases. It prints
the share of each kind of word that is refused in cross-validation.
"""

import argparse
import zlib
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from more_itertools import chunked

from deixis.models.encoders.minilm import WIDTH, shared_minilm
from deixis.models.refexp.language.visibility import WEIGHTS, Visibility, word_vectors
from deixis.models.weights import save_weights
from deploy.parser.corpus import labelled_phrases
from deploy.parser.markup import lines_of

LISTS = Path(__file__).parent / "visibility"
VISIBLE_KINDS = ("visible", "labelled")
LOSS_WEIGHTS = {"visible": 1.0, "invisible": 1.0, "nonsense": 1.0, "labelled": 0.25, "generated": 0.5}
"""The labelled words are many and full of typos, and the generated ones are much alike."""
REFUSED_SHARE = 0.028
"""Of the listed visible words, when held out. It sets the threshold, since a wrong refusal costs the whole answer."""
FOLDS, STEM = 5, 4
"""Words that share their first `STEM` letters are held out together, or "rusty" would give "rusted" away."""
NOISE = 0.6
"""The length of the noise on each vector, which makes the head carry what it learns over to close words."""
EPOCHS, BATCH, GENERATED = 20, 128, 600
SYLLABLE_PARTS = (
    "b bl br d dr f fl fr g gl gr j k kl kr m n p pl pr qu sk sl sm sn sp spl thr tr v vr w y z zl",
    "a e i o u oo ee ar or ur er",
    "b bb bl d f ff g gg k lb lp m mb mp nd nk p rp sk v x z zz",
    "y y y ed ed ing ing ish ous le o ic a en",
)


def words_by_kind(data: Path) -> dict[str, list[str]]:
    """A word is only in the first kind that has it."""
    kinds = {name: " ".join(lines_of(LISTS / f"{name}.txt")).split() for name in ("visible", "invisible", "nonsense")}
    said = (word for phrases in labelled_phrases(data).values() for phrase in phrases for word in phrase.words())
    kinds["labelled"] = [word.text.lower() for word in said if word.role in ("attribute", "noun")]
    chance = np.random.default_rng(0)
    made = ["".join(chance.choice(part.split()) for part in SYLLABLE_PARTS) for _ in range(GENERATED)]
    # Some come out as English, and BERT's vocabulary has one piece for a frequent word.
    kinds["generated"] = list(np.array(made)[shared_minilm().pieces(tf.constant(made)).row_lengths().numpy() > 1])
    seen: set[str] = set()
    for name, words in kinds.items():
        kinds[name] = sorted(set(words) - seen, key=lambda word: (len(word), word))
        seen |= set(words)
    return kinds


def embedded(words: list[str]) -> np.ndarray:
    embed = tf.function(word_vectors, [tf.TensorSpec([None], tf.string)], autograph=False)
    return np.concatenate([embed(tf.constant(some)) for some in chunked(words, BATCH)])


def train(vectors: np.ndarray, kinds: np.ndarray) -> Visibility:
    """The frame is most of every vector, so they are standardised, which is then folded into the first layer."""
    visibility, mean = Visibility(), vectors.mean(axis=0)
    spread = np.linalg.norm(vectors - mean, axis=1).mean()
    noisy = keras.Sequential([keras.layers.GaussianNoise(NOISE / WIDTH**0.5), visibility.head])
    rate = keras.optimizers.schedules.CosineDecay(0.005, EPOCHS * len(vectors) // BATCH)
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    noisy.compile(keras.optimizers.AdamW(rate, weight_decay=0.1), loss, jit_compile=False)
    targets, weights = np.isin(kinds, VISIBLE_KINDS).astype(np.float32), np.vectorize(LOSS_WEIGHTS.get)(kinds)
    noisy.fit((vectors - mean) / spread, targets, BATCH, EPOCHS, verbose=0, sample_weight=weights)
    kernel, bias = visibility.head.layers[0].get_weights()
    visibility.head.layers[0].set_weights([kernel / spread, bias - mean @ kernel / spread])
    return visibility


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds phrases/ and domains/")
    by_kind = words_by_kind(parser.parse_args().data)
    keras.utils.set_random_seed(0)
    words = [word for some in by_kind.values() for word in some]
    kinds = np.repeat(list(by_kind), list(map(len, by_kind.values())))
    vectors = embedded(words)

    folds, logits = np.array([zlib.crc32(word[:STEM].encode()) % FOLDS for word in words]), np.zeros(len(words))
    for is_held_out in folds == np.arange(FOLDS)[:, None]:
        head = train(vectors[~is_held_out], kinds[~is_held_out]).head
        logits[is_held_out] = head(vectors[is_held_out])[:, 0]
    threshold = np.quantile(logits[kinds == "visible"], REFUSED_SHARE)
    for kind, some in by_kind.items():
        print(f"{kind}: {np.mean(logits[kinds == kind] <= threshold):.1%} of {len(some)} refused")

    visibility = train(vectors, kinds)
    visibility.head.layers[-1].bias.assign_sub([threshold])
    save_weights(visibility.named_weights(), WEIGHTS, "float16")


if __name__ == "__main__":
    main()
