"""The stages that give the captioner its new words, each from a known word like it (Hendricks et al., section 3.4)."""

from typing import Any

from deixis.components.artifacts import Concepts, Sources, TrainedModel, WordVectors
from deixis.components.stage import Context, Stage
from deixis.core.errors import DeixisError, suggestion
from deixis.models.caption.dcc.settings import TransferSettings
from deixis.models.encoders.settings import FINE_TUNED_WEIGHTS


class SourcePicker(Stage[Sources]):
    """Concepts and word vectors, to each new word's source: the user's choice, or the known word nearest by cosine."""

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
        nearest = {word: _nearest(word, candidates, vectors) for word in new if word not in self.chosen}
        output.write({word: nearest.get(word) or (self.chosen[word], None) for word in new})


def check_chosen(chosen: dict[str, str], new: list[str], known: list[str]) -> None:
    for word, source in chosen.items():
        if word not in new:
            raise DeixisError(f"sources names {word!r}, which is not a new word. {suggestion(word, new)}")
        if source not in known:
            raise DeixisError(
                f"{source!r}, the source given for {word!r}, is not a concept of the paired captions. "
                + suggestion(source, known)
            )


def _nearest(word: str, candidates: list[str], vectors: Any) -> tuple[str, float]:
    source = vectors.most_similar_to_given(word, candidates)
    return source, float(vectors.similarity(word, source))


class Transferrer(Stage[TrainedModel]):
    """A captioner and the sources, to the captioner with each source's weights lent to its new word."""

    produces = TrainedModel
    sources: Stage[Sources]
    captioner: Stage[TrainedModel]
    language: Stage[TrainedModel]
    settings: TransferSettings

    def run(self, context: Context, output: TrainedModel) -> None:
        from deixis.models.caption.dcc.model import LANGUAGE_WEIGHTS, Captioner, LanguageModel
        from deixis.models.caption.dcc.transfer import transfer_words
        from deixis.models.weights import load_weights

        captioner = Captioner.read(context.get(self.captioner).path)
        pretrained = LanguageModel(captioner.language.embedding.input_dim, captioner.language.width)
        load_weights(pretrained.named_weights(), context.get(self.language).path / LANGUAGE_WEIGHTS)
        sources = {pair["word"]: pair["source"] for pair in context.get(self.sources).summary["pairs"]}
        transfer_words(captioner, pretrained, sources, self.settings)
        captioner.write(output.path)
        output.gather(context.get(self.captioner), pattern=FINE_TUNED_WEIGHTS)
