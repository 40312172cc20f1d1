"""TensorBoard logs of the losses."""

import os
from pathlib import Path
from typing import Any

from hepnn.core.errors import import_extra
from hepnn.core.publishing import writing
from hepnn.training.extensions.callbacks import Validation


class TensorBoard:
    """A callback that logs each network's losses, for `tensorboard --logdir FOLDER`.
    It needs the `tensorboard` extra.

    Args:
        folder: Gets a folder `fold<k>` for each network. Earlier logs there stay.

    Examples:
        >>> import hepnn
        >>> callbacks = [hepnn.TensorBoard("logs")]  # for hepnn.train
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        import_extra("tensorboard", "A TensorBoard log", "tensorboard")
        self.folder = Path(folder).absolute()
        self._open: dict[Path, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A Dask worker opens the files for itself."""
        return TensorBoard, (self.folder,)

    def __call__(self, validation: Validation) -> None:
        from torch.utils.tensorboard import SummaryWriter

        member = f"-member{validation.member}" * bool(validation.member)
        folder = self.folder / f"fold{validation.fold}{member}"
        with writing(folder):
            if folder not in self._open:
                for finished in self._open.values():  # one network trains at a time
                    finished.close()
                self._open = {folder: SummaryWriter(folder)}
            writer = self._open[folder]
            writer.add_scalar("loss/training", validation.training_loss, validation.step)
            writer.add_scalar("loss/validation", validation.validation_loss, validation.step)
            writer.flush()
