"""Locating and describing among boxes with class probabilities, inside the graph."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from deixis.data.class_names import ClassName
from deixis.models.refexp.language.parser import Parser, Words
from deixis.models.refexp.language.program import SUBJECT
from deixis.models.refexp.language.tables import joined
from deixis.models.refexp.language.wording import worded
from deixis.models.refexp.symbolic import knowledge
from deixis.models.refexp.symbolic.context import in_context
from deixis.models.refexp.symbolic.describer import Describer
from deixis.models.refexp.symbolic.executor import Answer, execute
from deixis.models.refexp.symbolic.geometry import Scene
from deixis.models.refexp.symbolic.lexicon import ClassLexicon
from deixis.models.refexp.symbolic.parts import Part

_TEXT, _FLAG, _NUMBER = (tf.TensorSpec([], dtype) for dtype in (tf.string, tf.bool, tf.float32))
_PER_BOX = tf.TensorSpec([None])
_RANKING = {"scores": _PER_BOX, "fits": _PER_BOX, "subject": _PER_BOX, "match": _NUMBER}
_RANKING |= {"is_plural": _FLAG, "is_understood": _FLAG, "unknown_words": _TEXT, "reading": _TEXT}
_RANKING |= {"said_count": tf.TensorSpec([], tf.int32)}


class SymbolicGrounder:
    """Boxes are float32 [N, 4], xywh in pixels, and `size` [2] is the photo's width and height. N may be 0.

    The columns of `class_probs` [N, C] follow `names`. An export must keep `layers` and `tables`.
    """

    def __init__(self, names: Sequence[ClassName], parts: Sequence[Part] = ()) -> None:
        self._lexicon, self._parts = ClassLexicon(names), parts
        self._parser = Parser(self._lexicon.words)
        self.describer = Describer()
        self._nouns = tf.constant([name.singular for name in names])
        self._covers = tf.constant(
            [[float(index in some) for index in range(len(names))] for some in self._lexicon.preferred]
        )
        self.layers = [*self._parser.layers, *self._lexicon.layers]
        self.tables = [*self._parser.tables, *self._lexicon.tables]
        scene = Scene(tf.TensorSpec([None, 4]), tf.TensorSpec([2]), _PER_BOX, tf.TensorSpec([None, len(names)]))
        # Traced once each. One text or target is worked on at a time, which bounds the memory.
        self._answer = tf.function(self._answer_text, [_TEXT, scene], autograph=False)
        self._rank = tf.function(self._rank_texts, [scene, tf.TensorSpec([None], tf.string)], autograph=False)
        self._describe = tf.function(self._describe_boxes, [scene, tf.TensorSpec([], tf.int32)], autograph=False)

    def rank(self, boxes: Any, size: Any, presence: Any, class_probs: Any, texts: Any) -> dict[str, Any]:
        """For raw `texts` [T], and the chance that each box is a real object, `presence` [N]:

        - `scores` [T, N]: which one box is meant. A row sums to 1, or is all 0 for a text with no word.
        - `fits` [T, N]: for each box by itself, the chance that the phrase means it.
        - `match` [T]: the chance that any box fits. It is 0 where the text is not understood, as are `fits`.
        - `subject` [T, N]: each box's class mass for the subject, without `presence`. 1 where the noun is no class.
        - `is_plural` bool [T], and `said_count` [T]: how many the phrase says that there are, or 0.
        - `is_understood` bool [T]: false if there are `unknown_words` string [T], which are joined by spaces.
        - `reading` string [T]: the program in plain English.
        """
        return self._rank(_scene(boxes, size, presence, class_probs), tf.convert_to_tensor(texts, tf.string))

    def describe(self, boxes: Any, size: Any, class_probs: Any, num_targets: Any) -> dict[str, Any]:
        """For the first `num_targets` boxes, all boxes being real:

        - `texts` string [targets].
        - `log_probs` [targets]: of the phrase being true of its box, given the doubts in `class_probs`.
        - `checks` [targets, N]: the `scores` of each phrase, and `clarity` [targets]: its own box's among those.
        """
        return self._describe(_scene(boxes, size, tf.ones(tf.shape(boxes)[:1]), class_probs), num_targets)

    def _rank_texts(self, scene: Scene, texts: Any) -> dict[str, Any]:
        scene = self._in_context(scene)
        return _for_each(lambda text: self._answer(text, scene), texts, _RANKING, scene)

    def _in_context(self, scene: Scene) -> Scene:
        return tf.cond(tf.size(scene.presence) > 0, lambda: in_context(scene, self._parts), lambda: scene)

    def knowledge(self, scene: Scene) -> knowledge.Knowledge:
        """Each box goes by the name of its likeliest class."""
        class_probs = self._in_context(scene).class_probs
        labels = tf.argmax(class_probs, axis=1)
        chances = tf.minimum(tf.matmul(tf.gather(self._covers, labels), class_probs, transpose_b=True), 1.0)
        return knowledge.knowing(tf.size(labels), knowledge.Words(tf.gather(self._nouns, labels), chances))

    def _describe_boxes(self, scene: Scene, num_targets: Any) -> dict[str, Any]:
        said = self.describer.describe(scene.boxes, scene.size, self.knowledge(scene), num_targets)
        return {"texts": said.texts, "log_probs": said.log_probs, "clarity": said.clarity, "checks": said.scores}

    def _answer_text(self, text: Any, scene: Scene) -> dict[str, Any]:
        words, zeros = self._parser.words(text), tf.zeros_like(scene.presence)
        nothing = {name: zeros if spec.shape.rank else tf.zeros([], spec.dtype) for name, spec in _RANKING.items()}
        return tf.cond(tf.size(words.texts) > 0, lambda: self._answer_words(words, scene), lambda: nothing)

    def _answer_words(self, words: Words, scene: Scene) -> dict[str, Any]:
        parse, zeros = self._parser.parse(words, self._lexicon.name_ends(words.texts)), tf.zeros_like(scene.presence)
        named = self._lexicon.named(parse)
        # What can't be judged is left out, so that `scores` still ranks the boxes by the rest.
        program = parse.program.without(~named.is_known & ~parse.program.are("row"))
        masses = tf.minimum(tf.matmul(tf.cast(named.classes, tf.float32), scene.class_probs, transpose_b=True), 1.0)
        answer = tf.cond(
            tf.size(zeros) > 0, lambda: execute(program, scene, masses, self._parts), lambda: Answer(zeros, zeros, 0.0)
        )
        is_unknown = parse.is_unread | parse.is_other_link | named.is_unknown
        unknown_words = joined(tf.stack([joined(words.texts, is_unknown), words.rest]))
        is_understood = unknown_words == ""
        return {
            "scores": answer.scores,
            "fits": tf.where(is_understood, answer.fits, 0.0),
            "match": tf.where(is_understood, answer.match, 0.0),
            "subject": masses[SUBJECT],
            "is_plural": program.is_plural,
            "said_count": program.counts[SUBJECT],
            "is_understood": is_understood,
            "unknown_words": unknown_words,
            "reading": worded(program, named.said),
        }


def _scene(*parts: Any) -> Scene:
    return Scene(*(tf.cast(part, tf.float32) for part in parts))


def _for_each(answer: Any, items: Any, specs: dict[str, Any], scene: Scene) -> dict[str, Any]:
    shape = [0, tf.size(scene.presence)]  # With no items, `map_fn` can't tell how many boxes there are.
    return tf.cond(
        tf.size(items) > 0,
        lambda: tf.map_fn(answer, items, fn_output_signature=specs, parallel_iterations=1),
        lambda: {name: tf.zeros(shape[: 1 + len(spec.shape)], spec.dtype) for name, spec in specs.items()},
    )
