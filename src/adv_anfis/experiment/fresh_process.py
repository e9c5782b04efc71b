"""A child process that runs cells, one at a time, for a parent that keeps their locks and logs.

It is a plain subprocess: `multiprocessing` would run the user's script again, and cannot spawn from joblib's workers.
"""

import logging
import os
import pickle
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any

from adv_anfis.config.settings import Settings
from adv_anfis.experiment.cells import Cell
from adv_anfis.experiment.runner import run_cell
from adv_anfis.support.errors import UserError, describe_error
from adv_anfis.support.progress import log

# The parent handles Ctrl-C. Whatever is printed goes to stderr, since stdout carries the replies.
START = """
import os, signal
signal.signal(signal.SIGINT, signal.SIG_IGN)
replies = open(os.dup(1), "wb")
os.dup2(2, 1)
from adv_anfis.experiment.fresh_process import serve
serve(replies)
"""


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


class FreshProcess:
    def __init__(self) -> None:
        # The user's own modules are found where this process finds them.
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        command = [sys.executable, "-u", "-P", "-c", START]
        self.child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)

    def run(self, cell: Cell, with_transfer: bool) -> None:
        assert self.child.stdin is not None
        assert self.child.stdout is not None
        try:
            _send(self.child.stdin, (cell.settings.model_dump_json(by_alias=True), with_transfer))
            while isinstance(reply := pickle.load(self.child.stdout), str):
                log.info(reply)
        except EOFError, BrokenPipeError:
            raise UserError(f"Its process ended without a result (exit status {self.child.wait()}).") from None
        if reply is not None:
            raise reply

    def stop(self) -> None:
        with suppress(BrokenPipeError), self.child:
            self.child.kill()


class _Relay(logging.Handler):
    def __init__(self, replies: IO[bytes]) -> None:
        super().__init__()
        self.replies = replies

    def emit(self, record: logging.LogRecord) -> None:
        _send(self.replies, record.getMessage())


def _listen(requests: SimpleQueue[Any]) -> None:
    """The child ends with its parent, even within a cell, since the locks are gone then."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def serve(replies: IO[bytes]) -> None:
    """Answer each request with the lines of its log, and then with None or its error."""
    log.setLevel(logging.INFO)
    log.propagate = False
    log.addHandler(_Relay(replies))
    requests: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    while True:
        settings, with_transfer = requests.get()
        failure = None
        try:
            run_cell(Cell(Settings.model_validate_json(settings)), with_transfer)
        except Exception as error:
            failure = UserError(describe_error(error))
            failure.add_note(traceback.format_exc())
        _send(replies, failure)
