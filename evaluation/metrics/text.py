"""BLEU, ROUGE-L, CIDEr and METEOR, by the reference implementations of COCO's caption evaluation."""

import atexit
import contextlib
import functools
import shutil
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge

from deixis.evaluation.metrics.ptb_tokenizer import ptb_tokenize

K = TypeVar("K")
METRIC_NAMES = {"bleu_1": "BLEU-1", "bleu_4": "BLEU-4", "rouge_l": "ROUGE-L", "cider": "CIDEr", "meteor": "METEOR"}
"""The ones that tables show."""


@dataclass(frozen=True)
class TextScores:
    """Figures by metric, and notes on any that could not be taken."""

    values: dict[str, float]
    """`bleu_1` to `bleu_4`, `rouge_l` and `meteor` from 0 to 1, and `cider` from 0 to 10."""
    notes: list[str]
    """Sentences for the report, on what was missing or left out."""


def score_texts(
    candidates: Mapping[K, str], references: Mapping[K, Sequence[str]], *, meteor: bool = True
) -> TextScores:
    """Scores raw sentences. A key of `references` with no candidate counts as an empty sentence."""
    truths, guesses = _tokenized(candidates, references)
    notes = []
    if missing := len(truths.keys() - candidates.keys()):
        notes.append(f"Sentences that were missing, and count as empty: {missing} of {len(truths)}.")
    if unscored := len(candidates.keys() - truths.keys()):
        notes.append(f"Sentences that have no reference, and were not scored: {unscored}.")
    if not truths:
        return TextScores({}, [*notes, "There are no reference sentences to score against."])
    if len(truths) == 1:
        notes.append("CIDEr is 0 for a single sentence, as it weighs words by their rarity among the others.")

    bleus, _ = Bleu(4).compute_score(truths, guesses, verbose=0)
    values = {f"bleu_{order}": float(bleu) for order, bleu in enumerate(bleus, start=1)}
    values["rouge_l"] = float(Rouge().compute_score(truths, guesses)[0])
    values["cider"] = float(Cider().compute_score(truths, guesses)[0])
    if meteor:
        try:
            values["meteor"] = meteor_score(truths, guesses)
        except MeteorUnavailableError as reason:
            notes.append(str(reason))
    return TextScores(values, notes)


def _tokenized(
    candidates: Mapping[K, str], references: Mapping[K, Sequence[str]]
) -> tuple[dict[K, list[str]], dict[K, list[str]]]:
    """References and candidates as pycocoevalcap takes them, for keys with a reference that has words."""
    tokenized = {key: list(filter(None, map(ptb_tokenize, sentences))) for key, sentences in references.items()}
    truths = {key: sentences for key, sentences in tokenized.items() if sentences}
    return truths, {key: [ptb_tokenize(candidates.get(key, ""))] for key in truths}


class MeteorUnavailableError(Exception):
    """The message says why, as a note for the report."""


class _Scorer(Meteor):
    def __del__(self) -> None:
        """Left to `stop`: the inherited clean-up waits forever for a lock that any failure leaves held."""

    def stop(self) -> None:
        # Closing a dead process's input can raise, if a line is still waiting to be sent.
        with contextlib.suppress(OSError), self.meteor_p:
            self.meteor_p.kill()


_lock = threading.Lock()


@functools.cache
def _scorer() -> _Scorer:
    scorer = _Scorer()
    atexit.register(scorer.stop)
    return scorer


def meteor_score(references: Mapping[Any, list[str]], candidates: Mapping[Any, list[str]]) -> float:
    """METEOR 1.5 over all keys, from tokenised sentences: one candidate for each key."""
    if shutil.which("java") is None:
        raise MeteorUnavailableError("METEOR is left out, because it needs Java and `java` is not on PATH.")
    with _lock:
        try:
            scorer = _scorer()
            if scorer.lock.locked():
                raise BrokenPipeError  # An earlier exchange broke off, so its answers can't be trusted.
            return float(scorer.compute_score(references, candidates)[0])
        except (OSError, ValueError) as error:
            raise MeteorUnavailableError(
                "METEOR is left out, as its Java process failed. Check `java`, and that 2 GB are free."
            ) from error
