"""Why a request failed, in the codes that TensorFlow and gRPC share."""

import enum
import re

from deixis.core.errors import DeixisError


class Code(enum.IntEnum):
    """A status code, numbered as in gRPC."""

    OK = 0
    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


class ServingError(DeixisError):
    """A request that a model or a server refused, with the code that TF Serving gives for it."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


def invalid(message: str) -> ServingError:
    """An INVALID_ARGUMENT refusal, to be raised."""
    return ServingError(Code.INVALID_ARGUMENT, message)


def plain_message(message: str) -> str:
    """One line from a TensorFlow error: its first cause, without node names or an assertion's condition."""
    if first_cause := re.search(r"root error\(s\) found\.\s+\(0\) [A-Z_]+: (.*)", message, re.DOTALL):
        message = first_cause[1]
    message = re.sub(r"\{\{(function_)?node [^}]*\}\}", "", re.split(r"\s*\n\s*\[\[", message)[0])
    message = " ".join(message.split())
    if assertion := re.search(r"assertion failed: \[(.*)", message):
        parts = assertion[1].removesuffix("]").split("] [")
        condition = next((i for i, part in enumerate(parts) if part.startswith("Condition x")), len(parts))
        return " ".join(" ".join(parts[:condition]).split()) or " ".join(" ".join(parts).split())
    return message
