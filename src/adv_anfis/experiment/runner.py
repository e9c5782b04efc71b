"""One cell, top to bottom."""

from adv_anfis.experiment.cells import Cell
from adv_anfis.experiment.stored_work import Holdings
from adv_anfis.support.files import remove_partial_files


def run_cell(cell: Cell, with_transfer: bool = True) -> Holdings:
    """Make whatever the store lacks of this cell. The caller holds the lock on its folder."""
    remove_partial_files(cell.folder.path)
    holdings = Holdings(cell, with_transfer)
    if holdings.is_complete:
        return holdings

    from adv_anfis.experiment.worker import Worker  # torch takes seconds to import

    worker = Worker(holdings)
    worker.ensure_model()
    while key := holdings.next_missing():
        worker.evaluate(key)
    return holdings
