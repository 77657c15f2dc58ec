"""Child processes that end with their parent, even one that is killed."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

# The shell becomes the command, beside a watcher that reads the parent's pipe. That ends without a line only when the
# parent dies. Unlike Linux's PR_SET_PDEATHSIG, it works on macOS too, and runs no Python between a fork and an exec.
_SCRIPT = 'exec 3<&0; { read -r _ <&3 || kill $$; } >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'


@contextmanager
def tethered(command: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Yields keywords for `subprocess.run` or `Popen`. If this process dies in the block, the child gets SIGTERM."""
    reading, writing = os.pipe()
    try:
        yield {"args": ["/bin/sh", "-c", _SCRIPT, "sh", *command], "stdin": reading}
    finally:
        os.write(writing, b"\n")
        os.close(writing)
        os.close(reading)
