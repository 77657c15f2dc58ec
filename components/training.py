"""The base of the stages that train a Keras model."""

from abc import abstractmethod

from deixis.components.artifacts import TrainedModel
from deixis.components.stage import Context, Stage


class TrainingStage(Stage[TrainedModel]):
    produces = TrainedModel
    gpus = "all"

    @abstractmethod
    def train(self, context: Context, output: TrainedModel) -> None: ...

    def run(self, context: Context, output: TrainedModel) -> None:
        from deixis.models.training.devices import on_all_devices

        with on_all_devices():
            self.train(context, output)
