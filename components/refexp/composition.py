"""Adds to the pragmatic heads what reads whole sentences: probes for classes and colours, and fusion weights."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from deixis.components.artifacts import Records, TrainedModel
from deixis.components.refexp.method import PragmaticMethod
from deixis.components.stage import Context, Stage

if TYPE_CHECKING:
    from deixis.data.records import Record


class CompositionFitter(Stage[TrainedModel]):
    """The fused heads, to the same with a `Composition`. An earlier model's is where each weight starts from."""

    produces = TrainedModel
    gpus = "one"
    heads: Stage[TrainedModel]
    records: Stage[Records]
    method: PragmaticMethod
    absent_share: float
    earlier: Stage[TrainedModel] | None

    def run(self, context: Context, output: TrainedModel) -> None:
        from deixis.models.refexp.compositional.fitting import fit_fusion, fit_kinds, fit_probes
        from deixis.models.refexp.compositional.weights import Composition

        def records(split: str, label: str) -> Iterable["Record"]:
            return context.get(self.records).read(split, label=label)  # type: ignore[arg-type]

        method, settings = self.method, self.method.composition
        assert settings is not None
        context.watch(*method.own_weights)
        output.gather(context.get(self.heads))
        folder = context.get(self.earlier).path if self.earlier else None
        earlier = Composition.read(folder) if folder and Composition.is_in(folder) else None
        learnt, classes = method.learnt(output), method.detector.build().classes if method.detector else ()
        fit_probes(records, learnt, classes, earlier).write(output.path)
        fit_kinds(records, method.composed(output, learnt)).write(output.path)
        readers = method.composed(output, learnt)
        fit_fusion(records, readers, settings.made_phrases, self.absent_share).write(output.path)
