"""Running a command of deixis's in a process of its own, following its progress, and stopping it."""

import codecs
import os
import re
import signal
import subprocess
import termios
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress

from deixis.core.children import tethered

_STAGE = re.compile(r"\[(\d+)/(\d+)\] (\w+)")
_BAR = re.compile(r"\s*(.*?): +(?:\d+%\|.*\| *(\d+)/(\d+)|\d+\w+) \[.*\]\s*$")
_EPOCH = re.compile(r"epoch (\d+)/(\d+)")
_ESCAPE = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_LINES_KEPT = 200


class Command:
    """It writes to a terminal of ours, since a pipe would hear of progress only twice a minute."""

    def __init__(self, words: Sequence[str]) -> None:
        self.lines: deque[str] = deque(maxlen=_LINES_KEPT)
        self.stage: tuple[str, int, int] | None = None
        """Its name, its number and how many there are."""
        self.bar: tuple[str, int, int] | None = None
        """Within the stage: a label, how much is done, and of how much."""
        self.progress = 0.0
        """From 0 to 1. It never falls, though a stage may show several bars in turn."""
        self._terminal, its_end = os.openpty()
        termios.tcsetwinsize(its_end, (50, 160))
        self._tether = ExitStack()
        try:
            child = self._tether.enter_context(tethered(words))
            self._process = subprocess.Popen(**child, stdout=its_end, stderr=its_end, start_new_session=True)
        finally:
            os.close(its_end)

    def follow(self) -> int:
        """Returns the exit code."""
        for line in self._output():
            if bar := _BAR.match(line):
                self.bar = (bar[1], int(bar[2]), int(bar[3])) if bar[2] else None
            elif line.strip():
                self.lines.append(line.rstrip())
                if stage := _STAGE.match(line):
                    self.stage, self.bar = (stage[3], int(stage[1]), int(stage[2])), None
            if self.stage:
                self.progress = max(self.progress, (self.stage[1] - 1 + self._within_stage()) / self.stage[2])
        os.close(self._terminal)
        with self._tether:
            return self._process.wait()

    def stop(self) -> None:
        """With its workers, and at once: a stage's output appears whole or not at all, and a run resumes."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _within_stage(self) -> float:
        label, done, total = self.bar or ("", 0, 0)
        epoch, epochs = map(int, found.groups()) if (found := _EPOCH.search(label)) else (1, 1)
        return (epoch - 1 + done / (total or 1)) / epochs

    def _output(self) -> Iterator[str]:
        decoder, rest = codecs.getincrementaldecoder("utf-8")("replace"), ""
        with suppress(OSError):  # How a terminal says that its other end has closed.
            while piece := os.read(self._terminal, 2**14):
                *lines, rest = re.split(r"[\r\n]", _ESCAPE.sub("", rest + decoder.decode(piece)))
                yield from lines
                if _BAR.match(rest):  # No line end follows a bar until it is drawn again.
                    yield rest
        yield rest
