"""A starter imports one slow module, and forks the server of each target that needs it."""

import functools
import gc
import importlib
import os
import shutil
import sys
import tempfile
import threading
from contextlib import closing, suppress

from parityfuzz.worker.process import connect_to_parent
from parityfuzz.worker.wire import Channel


def fork_servers() -> None:
    """It returns in each fork, which then looks like a `Child` that has just started."""
    scratch = tempfile.gettempdir()  # torch notes some folders as it is imported
    parent = connect_to_parent(functools.partial(shutil.rmtree, scratch, ignore_errors=True))
    with suppress(EOFError, ConnectionError):
        importlib.import_module(parent.recv())
        gc.freeze()  # or each fork's first collection copies every page
        while True:
            environment, folder, output = parent.recv()
            connection, lifeline = parent.recv_channel(), parent.recv_channel()
            with closing(connection):
                if (pid := os.fork()) == 0:
                    parent.close()
                    _move_in(environment, folder, output, lifeline)
                    sys.argv[1:] = [str(os.dup(connection.fileno()))]
                    return
            threading.Thread(target=_report, args=(pid, lifeline), daemon=True).start()
    threading.Event().wait()  # the parent is gone, and its watcher is tidying up


def _move_in(environment: dict[str, str], folder: str, output: str, lifeline: Channel) -> None:
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    with closing(lifeline), open(output, "a+b") as file:  # a target may read its own log
        for number, descriptor in enumerate((lifeline.fileno(), file.fileno(), file.fileno())):
            os.dup2(descriptor, number)


def _report(pid: int, lifeline: Channel) -> None:
    """A server's id, and later its exit status."""
    with suppress(ConnectionError):
        lifeline.send(pid)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with closing(lifeline), suppress(ConnectionError):
        lifeline.send(status)
