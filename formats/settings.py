"""The base of every group of recipe keys."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def _existing_file(path: Path) -> Path:
    if not path.expanduser().is_file():
        raise ValueError(f"{path} is not a file. Check the path")
    return path.expanduser().absolute()


Share = Annotated[float, Field(ge=0, le=1)]
DropoutRate = Annotated[float, Field(ge=0, lt=1)]
UserPath = Annotated[Path, AfterValidator(_existing_file)]
