"""Pairs each new word with the known word that it borrows from (Hendricks et al., section 3.4)."""

from typing import Any

from deixis.components.caption.artifacts import Concepts, Sources, WordVectors
from deixis.components.stage import Context, Stage
from deixis.formats.errors import DeixisError, suggestion
from deixis.formats.progress import say


class SourcePicker(Stage[Sources]):
    produces = Sources
    concepts: Stage[Concepts]
    vectors: Stage[WordVectors]
    chosen: dict[str, str]
    """The user's own pairs."""

    def run(self, context: Context, output: Sources) -> None:
        mined, vectors = context.get(self.concepts), context.get(self.vectors).load()
        paired_words = set(mined.summary["paired_words"])
        known = [concept.word for concept in mined.concepts if not concept.is_new and concept.word in paired_words]
        new = [concept.word for concept in mined.new]
        check_chosen(self.chosen, new, known)
        if several := [word for word in new if " " in word]:
            raise DeixisError(f"{', '.join(map(repr, several))} must be one word. Rename the folder.")
        candidates = [word for word in known if word in vectors]
        if lacking := [word for word in new if word not in self.chosen and not (word in vectors and candidates)]:
            raise DeixisError(
                f"There is no word vector for {', '.join(lacking)}: the unpaired text hardly uses it.\n"
                f"Add sentences with --text, or name a known word that is like it: --set sources.{lacking[0]}=WORD."
            )
        pairs = [
            {"word": word, "source": self.chosen[word], "similarity": None}
            if word in self.chosen
            else _nearest(word, candidates, vectors)
            for word in new
        ]
        if pairs:
            say("  " + ", ".join(f"{pair['word']} from {pair['source']}" for pair in pairs))
        output.write_summary(pairs=pairs)


def check_chosen(chosen: dict[str, str], new: list[str], known: list[str]) -> None:
    for word, source in chosen.items():
        if word not in new:
            raise DeixisError(f"sources names {word!r}, which is not a new word. {suggestion(word, new)}")
        if source not in known:
            raise DeixisError(
                f"{source!r}, the source given for {word!r}, is not a concept of the paired captions. "
                + suggestion(source, known)
            )


def _nearest(word: str, candidates: list[str], vectors: Any) -> dict[str, Any]:
    source = vectors.most_similar_to_given(word, candidates)
    return {"word": word, "source": source, "similarity": round(float(vectors.similarity(word, source)), 3)}
