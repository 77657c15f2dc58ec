"""The signatures `caption` and `caption_video`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from deixis.core.limits import MAX_FRAMES
from deixis.data.language.class_names import ClassName
from deixis.models.caption.classes import ClassCaptioner
from deixis.models.caption.constrained.settings import WINDOWS
from deixis.models.caption.generator import SHOWS_TAUGHT, CaptionGenerator
from deixis.models.detectors.detector import Detections
from deixis.models.encoders.cnn import Backbone, crop
from deixis.models.encoders.image_text import WHOLE, ImageTextEncoder
from deixis.models.encoders.settings import ALL_OF_IT
from deixis.preprocessing.blankness import is_blank
from deixis.preprocessing.cropping import whole_box
from deixis.preprocessing.decoding import decode_photo
from deixis.serving.export.rows import (
    COUNTS,
    IMAGE_BYTES,
    STRING_ROWS,
    after,
    for_each_row,
    output_specs,
    require,
    signature,
)


class CaptionGraph(ABC):
    """What both captioners' exports share. A subclass says how a photo becomes features."""

    def __init__(self, generator: CaptionGenerator, backbone_layers: list[Any]) -> None:
        self._generator = generator
        self._generate = tf.function(self._caption_frames, [tf.TensorSpec([None], tf.string)], autograph=False)
        self.layers = [*generator.layers, *backbone_layers]
        self.tables = generator.tables

    @abstractmethod
    def features(self, photo: Any) -> Any:
        """RGB uint8 [H, W, 3] to its features [D]."""

    def signatures(self) -> dict[str, Any]:
        """The first is the default."""
        return {
            "caption": signature(self._caption, image_bytes=IMAGE_BYTES),
            "caption_video": signature(self._caption_video, frames_bytes=STRING_ROWS, num_frames=COUNTS),
        }

    def _caption(self, image_bytes: Any) -> Any:
        return for_each_row(lambda content: self._generate(content[None]), [image_bytes], output_specs(self._generate))

    def _caption_video(self, frames_bytes: Any, num_frames: Any) -> Any:
        given = tf.shape(frames_bytes)[1]
        checks = [
            require(given <= MAX_FRAMES, f"a clip may have at most {MAX_FRAMES} frames"),
            require((num_frames >= 1) & (num_frames <= given), "num_frames must be from 1 to the frames given"),
        ]
        inputs = after(checks, frames_bytes, num_frames)
        return for_each_row(lambda frames, count: self._generate(frames[:count]), inputs, output_specs(self._generate))

    def _caption_frames(self, frames: Any) -> dict[str, Any]:
        """A clip's features are its frames' mean (section 4.2), and a photo is a clip of one frame."""

        def look(content: Any) -> tuple[Any, Any]:
            photo = decode_photo(content)
            return self.features(photo), is_blank(photo)

        features, are_blank = tf.map_fn(look, frames, fn_output_signature=(tf.float32, tf.bool), parallel_iterations=1)
        said = self._generator.caption(tf.reduce_mean(features, axis=0, keepdims=True))
        said = {name: output[0] for name, output in said.items()}
        # A decoder always says something, and of nothing it says what it most often heard.
        # But a word may have been taught from plain swatches.
        is_empty = tf.reduce_all(are_blank) & ~said.pop(SHOWS_TAUGHT, tf.constant(False))
        unsaid = ("captions", "log_probs", "concept_scores")
        return said | {name: tf.where(is_empty, tf.zeros_like(said[name]), said[name]) for name in unsaid}


class CnnCaptionGraph(CaptionGraph):
    """The export of the paper's captioner, which sees through a CNN."""

    def __init__(self, generator: CaptionGenerator, backbone: Backbone) -> None:
        super().__init__(generator, [backbone.network])
        self._backbone = backbone

    def features(self, photo: Any) -> Any:
        return self._backbone.embed(crop(photo, whole_box(photo)))[0]


class ImageTextCaptionGraph(CaptionGraph):
    """The text tower stays out: the tagger holds the only text vectors that it needs."""

    def __init__(self, generator: CaptionGenerator, encoder: ImageTextEncoder) -> None:
        _ = encoder.encode, encoder.pool  # Loads them, so that their layers are listed.
        super().__init__(generator, encoder.layers)
        self._encoder = encoder

    def features(self, photo: Any) -> Any:
        return _tagger_features(self._encoder, photo)


class ClassCaptionGraph(CaptionGraph):
    """Captions that name the user's classes, from a `detect` that takes RGB uint8 [H, W, 3].

    With an `encoder`, whose layers the caller must track, `folder` holds the `CAPTIONER_FILES`. Without one, every
    caption is a plain list.
    """

    def __init__(
        self,
        names: Sequence[ClassName],
        detect: Callable[[Any], Detections],
        folder: Path,
        encoder: ImageTextEncoder | None,
    ) -> None:
        if encoder:
            _ = encoder.encode, encoder.pool  # Loads them, so that their layers are listed.
        self._captioner, self._detect, self._encoder = ClassCaptioner(names, folder, encoder), detect, encoder
        super().__init__(self._captioner, [])

    def features(self, photo: Any) -> Any:
        tally = self._captioner.tally(self._detect(photo), whole_box(photo)[0, 2:])
        return tf.concat([tally, _tagger_features(self._encoder, photo)], axis=0) if self._encoder else tally


def _tagger_features(encoder: ImageTextEncoder, photo: Any) -> Any:
    patches = encoder.patches(photo, whole_box(photo)[0])
    return encoder.features(patches, tf.constant(WHOLE), (ALL_OF_IT, *WINDOWS))[0]
