"""The base of every group of recipe keys."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator

from deixis.core.storage import absolute


class Settings(BaseModel):
    """Frozen, typed recipe keys, which refuse any key that they don't have."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def _existing_file(given: object) -> Path:
    if not absolute(str(given)).is_file():
        raise ValueError(f"{given} is not a file. Check the path")
    return absolute(str(given))


def _existing_data(given: object) -> Path:
    if not absolute(str(given)).exists():
        raise ValueError(f"{given} is not a file or a folder. Check the path")
    return absolute(str(given))


Share = Annotated[float, Field(ge=0, le=1)]
DropoutRate = Annotated[float, Field(ge=0, lt=1)]
UserPath = Annotated[Path, PlainValidator(_existing_file), PlainSerializer(str, when_used="json")]
DataPath = Annotated[Path, PlainValidator(_existing_data), PlainSerializer(str, when_used="json")]
