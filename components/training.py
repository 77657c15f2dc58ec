"""What the stages that train a Keras model share."""

from abc import abstractmethod
from typing import TYPE_CHECKING

from deixis.components.artifacts import TrainedModel
from deixis.components.stage import Context, Stage
from deixis.core.errors import DeixisError
from deixis.models.settings import TrainingSettings

if TYPE_CHECKING:
    from deixis.models.training.loop import Task


class TrainingStage(Stage[TrainedModel]):
    """Runs `train` on all of the machine's GPUs, if it has any."""

    produces = TrainedModel
    gpus = "all"

    @abstractmethod
    def train(self, context: Context, output: TrainedModel) -> None: ...

    def run(self, context: Context, output: TrainedModel) -> None:
        from deixis.models.training.devices import on_all_devices

        with on_all_devices():
            self.train(context, output)

    def fit(self, task: "Task", settings: TrainingSettings, context: Context, output: TrainedModel) -> None:
        """Leaves the task's model at its best epoch, and writes the learning curves as the summary."""
        from deixis.models.training.loop import train_task

        history, best_epoch = train_task(task, settings, context.scratch, context.logs)
        output.write_summary(history=history, best_epoch=best_epoch)


def check_sizes(group: str, old: object, new: object, *keys: str) -> None:
    """Refuses an earlier model whose settings `old` differ from the recipe's `group`, `new`, in any of `keys`."""
    for key in keys:
        if (size := getattr(old, key)) != getattr(new, key):
            raise DeixisError(f"The model given to --init-from has another {key}. Add --set {group}.{key}={size}.")
