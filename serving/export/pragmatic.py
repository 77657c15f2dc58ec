"""The pragmatic heads' answers about one photo, from one pass of the encoder and perhaps a few crops."""

from typing import Any

import tensorflow as tf

from deixis.models.encoders.image_text import WHOLE, ImageTextEncoder
from deixis.models.encoders.settings import ALL_OF_IT
from deixis.models.refexp.pragmatic.colours import colour_shares
from deixis.models.refexp.pragmatic.describer import Describer
from deixis.models.refexp.pragmatic.locator import Locator
from deixis.models.refexp.pragmatic.settings import VIEWS, ChoiceSettings, CropSettings
from deixis.models.refexp.pragmatic.storage import Heads
from deixis.models.refexp.rivals import with_rivals
from deixis.models.refexp.symbolic import describer as symbolic
from deixis.models.refexp.symbolic.knowledge import knowing
from deixis.preprocessing.cropping import PHOTO, whole_box
from deixis.preprocessing.tokens import tokenize
from deixis.serving.export.memo import Memos
from deixis.serving.export.refexp import Candidates, speaker_check
from deixis.serving.export.rows import after, output_specs

_CROPS_RECALLED = 1_024


class PragmaticAnswerer:
    def __init__(
        self, heads: Heads, encoder: ImageTextEncoder, crops: CropSettings | None, choice: ChoiceSettings, margin: float
    ) -> None:
        self.encoder = encoder
        self._margin = margin
        self.locator = Locator(heads, encoder.embed_texts, crops)
        self._describer = Describer(self.locator, choice)
        self.layers = [heads.listener, heads.speaker, *encoder.load_all()]
        memos = Memos()
        self._patches = memos.of(lambda photo: encoder.patches(photo, whole_box(photo)[0]), [PHOTO])
        self.features = memos.of(self._features, [PHOTO, tf.TensorSpec([None, 4])])
        self._crop = memos.of(self._crop_vector, [PHOTO, tf.TensorSpec([4])], _CROPS_RECALLED)
        self.tables = [self.locator.lexicon.table, self.locator.taught.table.table, *memos.tables]

    def rank(self, photo: Any, candidates: Candidates, texts: Any) -> dict[str, Any]:
        boxes, confidences, _ = candidates
        rows, shape = tf.where(tokenize(texts).row_lengths() > 0), [tf.size(texts), tf.shape(boxes)[0]]

        def answer() -> tuple[Any, Any]:
            scores, match = self.locator.rank(
                self.scene(photo, boxes),
                tf.gather_nd(texts, rows),
                confidences,
                lambda indices: self.crops(photo, tf.gather(boxes, indices)),
            )
            return tf.scatter_nd(rows, scores, shape), tf.scatter_nd(rows, match, shape[:1])

        is_question = (tf.size(rows) > 0) & (shape[1] > 0)
        scores, match = tf.cond(is_question, answer, lambda: (tf.zeros(shape), tf.zeros(shape[:1])))
        outputs = with_rivals(scores, boxes, self._margin)
        outputs["unknown_words"] = tf.zeros_like(texts)  # The text tower reads any word.
        return outputs | ({"match": match} if self.locator.heads.fusion.match else {})

    def describe(self, photo: Any, candidates: Candidates, targets: Any) -> dict[str, Any]:
        (boxes,) = after([speaker_check(candidates.boxes)], candidates.boxes)
        specs = output_specs(self._describer.describe)
        nothing = {name: tf.zeros([0] * len(spec.shape), spec.dtype) for name, spec in specs.items()}
        return tf.cond(
            targets > 0,
            lambda: self._describer.describe(self.scene(photo, boxes), tf.range(targets))._asdict(),
            lambda: nothing,
        )

    def phrases(self, photo: Any, candidates: Candidates, nouns: Any, targets: Any) -> symbolic.Phrases:
        known = knowing(tf.size(nouns))
        return symbolic.Describer().phrases(candidates.boxes, whole_box(photo)[0, 2:], known, nouns, targets)

    def scene(self, photo: Any, boxes: Any) -> dict[str, Any]:
        return self.locator.encode(self.features(photo, boxes), boxes, whole_box(photo)[0, 2:])

    def _features(self, photo: Any, boxes: Any) -> Any:
        parts = boxes / tf.tile(whole_box(photo)[0, 2:], [2])
        features = self.encoder.features(self._patches(photo), parts, (ALL_OF_IT, *VIEWS))
        return tf.concat([features, colour_shares(photo, parts)], axis=1)

    def crops(self, photo: Any, boxes: Any) -> Any:
        return tf.map_fn(
            lambda box: self._crop(photo, box),
            boxes,
            fn_output_signature=tf.TensorSpec([self.encoder.width]),
            parallel_iterations=1,
        )

    def _crop_vector(self, photo: Any, box: Any) -> Any:
        return self.encoder.pool(self.encoder.patches(photo, box), WHOLE)[0]
