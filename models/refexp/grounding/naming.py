"""From the same evidence that locating uses, to what may be said of each box: its noun, colour and parts."""

from typing import Any

import numpy as np
import tensorflow as tf

from deixis.core.limits import MAX_SPEAKER_BOXES
from deixis.data.language.class_names import UNNAMED, ClassName
from deixis.data.language.words import article_of
from deixis.models.refexp.grounding.belonging import are_parts, belonging
from deixis.models.refexp.grounding.geometry import Scene
from deixis.models.refexp.grounding.knowledge import BoxNouns, Knowledge, Qualifiers, Spoken, knowledge_of_nouns
from deixis.models.refexp.grounding.model import EncoderHeads, GroundingModel
from deixis.models.refexp.grounding.nouns import SEEN, NounFinder
from deixis.models.refexp.grounding.resolving import presupposed
from deixis.models.refexp.grounding.view import Perception
from deixis.models.refexp.language.english import COLOURS, everyday_nouns
from deixis.models.refexp.language.lexicon import ClassLexicon
from deixis.models.refexp.language.meanings import Meanings
from deixis.models.refexp.listeners.settings import ChoiceSettings

LEAST_CLASS, SURE_CLASS, LEAST_NAME = 0.5, 0.82, 0.8
"""The chances from which a box goes by a stock class, keeps it against an everyday name, and goes by that name."""
SEEN_BY_NAME, LARGE = 0.3, 0.06
"""The probe calls anything by some class. So the detector must agree, or this zero-shot chance, or the box must have
this share of the photo."""
SURE_COLOUR, SURE_PART = 0.95, 0.7
"""The chances from which they are said. The colour network is lenient, since it must also not deny a true colour."""
PART_COST, COLOUR_COST, OWNER_COST = 0.6, 1.0, 0.9
"""All are less than that of "the leftmost", which stops being true when the camera moves."""
_HAS_COLOUR = rf".*\b({'|'.join(COLOURS)}|gray|dark|light)\b.*"


class Namer:
    """Gathers the `Knowledge` of a photo's boxes."""

    def __init__(
        self, model: GroundingModel, lexicon: ClassLexicon, finder: NounFinder | None, choice: ChoiceSettings
    ) -> None:
        self._model, self._covers, self._finder, self._choice = model, lexicon.covers, finder, choice
        self._nouns, self._person = [name.singular for name in model.classes], Meanings(["person"])

    def knowledge(self, view: Perception, scene: Scene, supplied: Any, unboxed: Any, targets: Any) -> Knowledge:
        """`supplied` [N] are the user's nouns, or empty strings. The first `targets` boxes are to be described."""
        model, heads, finder = self._model, self._model.heads, self._finder
        is_class = tf.cast(supplied[:, None] == self._nouns, tf.float32)
        is_told = tf.reduce_any(is_class > 0, axis=1, keepdims=True) & model.is_trained
        scene = scene._replace(class_probs=tf.where(is_told, is_class, scene.class_probs))
        own = knowledge_of_nouns(tf.zeros_like(supplied)).nouns
        if model.is_trained:
            labels = tf.argmax(scene.class_probs, axis=1)
            chances = tf.matmul(tf.gather(self._covers, labels), scene.class_probs, transpose_b=True)
            own = BoxNouns(tf.gather(self._nouns, labels), tf.minimum(chances, 1.0))
        elif heads and finder and heads.weights.names:
            own = self._by_looks(view, scene, heads, finder)
        known = knowledge_of_nouns(supplied, self._with_taught(view, scene, own))

        if heads and heads.listeners and finder and not heads.weights.names_boxes:
            speak, is_unnamed = heads.listeners.speak, (known.nouns.texts == own.texts) & (supplied == "")
            texts, scores = tf.cond(
                (targets > 0) & (tf.size(supplied) <= MAX_SPEAKER_BOXES),
                lambda: speak(finder.appearance(view, scene), targets, self._choice),
                lambda: tuple(part[:targets] for part in known.spoken),
            )
            known = known._replace(spoken=Spoken(tf.where(is_unnamed[:targets, None], texts, ""), scores))
        qualifiers = self._qualifiers(view, scene, known.nouns.texts)
        return known._replace(qualifiers=qualifiers, unboxed=unboxed, is_part=are_parts(scene.class_probs, model.parts))

    def taught_words(self, view: Perception, boxes: Any) -> tuple[Any, Any]:
        """The taught word that each box shows, or an empty string, and the chance [N, N] that the others show it."""
        nothing = tf.fill(tf.shape(boxes)[:1], ""), tf.zeros([tf.shape(boxes)[0]] * 2)
        if not (heads := self._model.heads):
            return nothing
        words = tf.concat([[""], heads.taught.texts("word")], axis=0)

        def classify() -> tuple[Any, Any]:
            logits = tf.pad(heads.taught.logits(view.features(boxes)[:, : heads.whitening.width]), [[0, 0], [1, 0]])
            numbers = tf.argmax(logits, axis=1)
            return tf.gather(words, numbers), tf.gather(tf.sigmoid(tf.transpose(logits)), numbers)

        return tf.cond((tf.size(words) > 1) & (tf.size(boxes) > 0), classify, lambda: nothing)

    def _with_taught(self, view: Perception, scene: Scene, own: BoxNouns) -> BoxNouns:
        words, chances = self.taught_words(view, scene.boxes)
        return BoxNouns(tf.where(words == "", own.texts, words), tf.where((words == "")[:, None], own.chances, chances))

    def _by_looks(self, view: Perception, scene: Scene, heads: EncoderHeads, finder: NounFinder) -> BoxNouns:
        """Without a trained detector: a class that the evidence bears out, else an everyday name, else "object"."""
        names, count = tf.constant([*heads.weights.names]), len(self._model.classes)
        vectors, classes = np.float32(heads.weights.name_vectors), tf.eye(len(heads.weights.names), count)
        found = finder.find(view, scene, names, classes, vectors, None)
        log_odds, by_name = finder.log_odds(found), tf.nn.softmax(finder.name_logits(found.appearance))
        best, chance = tf.argmax(log_odds[:count], output_type=tf.int32), tf.sigmoid(tf.reduce_max(log_odds[:count], 0))
        is_borne_out = tf.gather(scene.class_probs, best, batch_dims=1) >= SEEN
        is_borne_out |= tf.gather(by_name, best, batch_dims=1) >= SEEN_BY_NAME
        is_borne_out |= (scene.sides**2 >= LARGE * tf.reduce_prod(scene.size)) | (self._model.detector_classes == 0)
        is_name, likest = tf.reduce_max(by_name, axis=1) >= LEAST_NAME, tf.argmax(by_name, axis=1, output_type=tf.int32)
        is_class = is_borne_out & (chance >= tf.where(is_name & (likest != best), SURE_CLASS, LEAST_CLASS))
        rows = tf.where(is_class, best, likest)
        texts = tf.where(is_class | is_name, tf.gather(names, rows), UNNAMED)
        chances = tf.where((is_class | is_name)[:, None], presupposed(tf.gather(log_odds, rows)), 1.0)
        # Two boxes that go by one noun are each other's rivals, however the chances fall.
        return BoxNouns(texts, tf.where(texts[:, None] == texts, tf.maximum(chances, 0.75), chances))

    def _qualifiers(self, view: Perception, scene: Scene, nouns: Any) -> Qualifiers:
        colours = tf.transpose(tf.sigmoid(view.colours(scene.boxes)[:, 0]))
        # "The white black knight" helps nobody, and nor does a shade in a grey photo.
        is_sure = colours >= tf.maximum(tf.reduce_max(colours, axis=0), SURE_COLOUR)
        is_sure &= ~tf.strings.regex_full_match(nouns, _HAS_COLOUR) & ~view.outline()[1]
        distinct, places = tf.unique(nouns)
        meant = self._person.of(distinct, LEAST_NAME)
        is_person = tf.gather((meant.same | meant.narrower)[:, 0], places)
        said = [
            _qualifiers([f"{name} " for name in COLOURS], "", COLOUR_COST, colours, is_sure & ~is_person),
            _qualifiers("", [f" in {name}" for name in COLOURS], COLOUR_COST, colours, is_sure & is_person),
            *([self._by_parts(scene, colours, is_sure)] if self._model.parts else []),
        ]
        return Qualifiers(*(tf.concat(column, axis=0) for column in zip(*said, strict=True)))

    def _by_parts(self, scene: Scene, colours: Any, is_sure_colour: Any) -> Qualifiers:
        """Such as "with a helmet", "without a helmet" and "with a red helmet", and each of those of a part's owner."""
        # What is worn highest is least often hidden, so it comes first.
        parts, names = sorted(self._model.parts, key=lambda each: each.place[1]), self._model.classes
        kinds = tf.transpose(scene.class_probs) * scene.presence
        owners, own = (tf.gather(kinds, [getattr(each, name) for each in parts]) for name in ("owner", "part"))
        # The chance [parts, owner, box] that one is worn by the other. Each kind of part has its own place to fill.
        has = tf.map_fn(lambda each: belonging(scene, parts, *each).has, (owners, own), fn_output_signature=tf.float32)

        def having(chances: Any) -> Any:
            """From boxes' [parts, K, N] to their owners'."""
            return tf.minimum(tf.matmul(chances, has, transpose_b=True), 1.0)

        with_it, with_colour = having(own[:, None]), having(own[:, None] * colours)
        # An owner's part may be out of sight. Where something else usually takes its place, that must be seen.
        stand_ins = np.array([np.isin(range(len(names)), each.alternatives) for each in parts], np.float32)
        is_shown = (having(tf.matmul(stand_ins, kinds)[:, None]) >= SURE_PART) | (stand_ins.sum(1) == 0)[:, None, None]
        chances = tf.concat([with_it, 1 - with_it, with_colour], axis=1)
        sure_colour = having(own[:, None] * tf.cast(is_sure_colour, tf.float32))
        is_sure = tf.concat([with_it, tf.where(is_shown, 1 - with_it, 0.0), sure_colour], axis=1)
        # Everyone has a head, boxed or not.
        is_worn = [[[names[each.part].singular not in everyday_nouns()["body"]]] for each in parts]
        is_sure = (is_sure >= SURE_PART) & (owners[:, None] >= SEEN) & is_worn

        texts = [text for each in parts for text in _with_and_without(names[each.part])]
        of_owners = [
            f" of the {names[each.owner].singular}{text}"
            for each in parts
            for text in _with_and_without(names[each.part])
        ]
        costs = np.add.outer(0.02 * np.arange(len(parts)), [PART_COST, PART_COST + 0.01] + [1.2] * len(COLOURS)).ravel()
        chances, is_sure = (tf.reshape(each, [len(texts), -1]) for each in (chances, is_sure))
        of_owner = tf.reduce_sum(has * own[:, None], axis=0)
        by_owner = tf.matmul(tf.cast(is_sure, tf.float32), of_owner) >= SURE_PART
        # "The helmet of the person with a helmet" goes in a circle.
        by_owner &= tf.repeat(tf.argmax(kinds) != [[each.part] for each in parts], len(texts) // len(parts), axis=0)
        return _qualifiers(
            "",
            texts + of_owners,
            np.concatenate([costs, costs + OWNER_COST]),
            tf.concat([chances, tf.minimum(tf.matmul(chances, of_owner), 1.0)], axis=0),
            tf.concat([is_sure, by_owner], axis=0),
        )


def _with_and_without(part: ClassName) -> list[str]:
    """With it, without it, and with it in each of `COLOURS`."""
    plain, *coloured = (
        text if part.singular == part.plural and text.endswith("s") else f"{article_of(text)} {text}"
        for text in (part.singular, *(f"{colour} {part.singular}" for colour in COLOURS))
    )
    return [f" with {plain}", f" without {plain}", *(f" with {text}" for text in coloured)]


def _qualifiers(before: Any, after: Any, costs: Any, chances: Any, is_sure: Any) -> Qualifiers:
    """A single value stands for all."""
    before, after, costs = (tf.broadcast_to(each, tf.shape(chances)[:1]) for each in (before, after, np.float32(costs)))
    return Qualifiers(before, after, costs, chances, is_sure)
