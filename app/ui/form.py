"""What the page sends with an action."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deixis.core.errors import DeixisError
from deixis.serving.server.http_server import Upload


@dataclass(frozen=True)
class ActionForm:
    """An action's text fields and uploaded files."""

    fields: Mapping[str, str]
    uploads: Sequence[Upload] = ()
    """In a folder of their own, which goes when the action ends."""

    def __getitem__(self, name: str) -> str:
        return self.fields.get(name, "")

    def json(self, name: str) -> Any:
        """None for a field that is absent."""
        try:
            return json.loads(self[name] or "null")
        except ValueError:
            raise DeixisError(f"The request's {name} is not JSON.") from None


def with_upload_name(error: Exception, path: Path, name: str) -> str:
    """The error's words, with the user's name for a file in place of ours."""
    return str(error).replace(str(path), name or "The photo")
