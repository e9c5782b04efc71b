"""Going on after a fatal CUDA error, such as an illegal address: every later CUDA call of that process would fail."""

lazy import torch

from adv_anfis.experiment.cells import Cell
from adv_anfis.experiment.runner import run_cell
from adv_anfis.experiment.stored_work import StoredWork
from adv_anfis.support.progress import log
lazy from adv_anfis.accelerate.chunks import is_out_of_memory
lazy from adv_anfis.experiment.fresh_process import FreshProcess


def _is_fatal(error: BaseException | None) -> bool:
    """Not every such error is, but taking it for one costs only the start of a process."""
    if error is None:
        return False
    if isinstance(error, torch.AcceleratorError) and not is_out_of_memory(error):
        return True
    return _is_fatal(error.__context__)


def _is_broken(device: str) -> bool:
    """cuBLAS and cuDNN report a fatal error as a plain RuntimeError, so the device itself is asked too."""
    if not device.startswith(("auto", "cuda")) or not torch.cuda.is_initialized():
        return False
    try:
        torch.cuda.synchronize(None if device == "auto" else device)
    except RuntimeError:
        return True
    return False


class Recovery:
    """Runs cells in this process until CUDA is lost to it, and from then on in a child."""

    def __init__(self) -> None:
        self.cuda_lost = False
        self.fresh: FreshProcess | None = None

    def run_cell(self, cell: Cell, with_transfer: bool) -> StoredWork:
        if self.cuda_lost or _is_broken(cell.settings.device):
            return self._run_in_child(cell, with_transfer)
        try:
            return run_cell(cell, with_transfer)
        except Exception as error:
            self.cuda_lost = _is_fatal(error)
            raise

    def _run_in_child(self, cell: Cell, with_transfer: bool) -> StoredWork:
        if self.fresh is None:
            log.info("  going on in a fresh process, after a CUDA error")
            self.fresh = FreshProcess()
        try:
            self.fresh.run(cell, with_transfer)
        except BaseException:
            # The child may have lost CUDA in its turn.
            self._stop_child()
            raise
        return StoredWork(cell, with_transfer)

    def _stop_child(self) -> None:
        if self.fresh is not None:
            self.fresh.stop()
            self.fresh = None

    def end_command(self) -> None:
        """The next command of this process, as in a notebook, may have other files, and asks the device anew."""
        self._stop_child()
        self.cuda_lost = False


# One for each process, like the CUDA context
recovery = Recovery()
