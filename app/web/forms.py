"""Each route's text fields, and the answer that they ask for."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, Self, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from deixis.api.asking import Subject, boxes_in
from deixis.api.captioning import Caption, caption_one
from deixis.api.describing import Description, descriptions_in
from deixis.api.detecting import Detection, detecting
from deixis.api.images import Picture
from deixis.api.locating import Location, locating
from deixis.api.results import Answers, Result
from deixis.core.errors import DeixisError, suggestion
from deixis.core.limits import MAX_BOXES, MAX_PHRASES
from deixis.data.boxes import parse_box
from deixis.serving.runtime.predictor import Predictor, with_fallback

Opener = Callable[[str, str], Predictor]
"""From NAME[@VERSION], and a signature that the model must have."""

_ModelName = Annotated[
    str,
    Field(pattern=r"^[^/@]+(@[^/@]+)?$", max_length=200, description="NAME, or NAME@VERSION with a number or a label."),
]
_Boxes = Annotated[
    list[str],
    Field(max_length=MAX_BOXES, description="X,Y,W,H in pixels. Repeat it. By default, the detected boxes."),
]


class Form(BaseModel):
    """The fields that every route shares. A subclass adds its own, and answers them."""

    model_config = ConfigDict(frozen=True)
    result: ClassVar[type[Result]]

    model: _ModelName = "refexp"

    @classmethod
    def read(cls, fields: Sequence[tuple[str, str]]) -> Self:
        """A field with only empty values counts as left out, which is how a browser sends one.

        An empty value among others is kept, to be refused: dropping it would put the answers out of step.
        """
        values: dict[str, Any] = {}
        filled = {name for name, value in fields if value}
        for name, value in (field for field in fields if field[0] in filled):
            if name not in cls.model_fields:
                raise DeixisError(f"There is no field {name[:50]!r}. {suggestion(name[:50], cls.model_fields)}")
            if get_origin(cls.model_fields[name].annotation) is list:
                values.setdefault(name, []).append(value)
            elif value and values.setdefault(name, value) != value:
                raise DeixisError(f"The field {name!r} has two values. Send one.")
        try:
            return cls(**values)
        except ValidationError as error:
            fault = error.errors()[0]
            raise DeixisError(f"The field {fault['loc'][0]!r} is missing or wrong: {fault['msg']}.") from None

    def answer(self, photo: Picture, opened: Opener) -> Answers[Any]:
        raise NotImplementedError


class CaptionForm(Form):
    """Caption a photo."""

    result = Caption
    model: _ModelName = "caption"

    def answer(self, photo: Picture, opened: Opener) -> Answers[Any]:
        model = with_fallback(lambda name: opened(name, "caption"), self.model)
        return Answers([caption_one(model, photo)])


class _ObjectsForm(Form):
    masks: bool = Field(False, description="Give each box a mask, as COCO's run lengths.")
    mask_model: _ModelName = "segment"

    def _subject(self, photo: Picture, boxes: Sequence[str], opened: Opener) -> Subject:
        checked = boxes_in(photo, list(map(parse_box, boxes)) or None)
        return Subject(
            photo, checked, opened(self.model, "locate"), opened(self.mask_model, "segment") if self.masks else None
        )


class LocateForm(_ObjectsForm):
    """Find the object that a phrase means."""

    result = Location
    phrase: list[str] = Field(min_length=1, max_length=MAX_PHRASES, description="What to look for. Repeat it.")
    box: _Boxes = []

    def answer(self, photo: Picture, opened: Opener) -> Answers[Any]:
        return self._subject(photo, self.box, opened).answered_by(locating(self.phrase))


class DescribeForm(_ObjectsForm):
    """Describe objects so that nobody could mistake them."""

    result = Description
    box: _Boxes = []

    def answer(self, photo: Picture, opened: Opener) -> Answers[Any]:
        return self._subject(photo, self.box, opened).answered_by(descriptions_in)


class DetectForm(_ObjectsForm):
    """Find every object in a photo."""

    result = Detection
    min_confidence: float | None = Field(None, ge=0, le=1, description="By default, those that the model is sure of.")

    def answer(self, photo: Picture, opened: Opener) -> Answers[Any]:
        return self._subject(photo, (), opened).answered_by(detecting(self.min_confidence))


FORMS: dict[str, type[Form]] = {
    "/v1/locate": LocateForm,
    "/v1/describe": DescribeForm,
    "/v1/detect": DetectForm,
    "/v1/caption": CaptionForm,
}
