"""Runs a child process that exits with this process, even if this one is killed.

A supervisor process starts the child, and stops its process tree when stdin closes.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO

import psutil

GRACE_PERIOD_S = 20


@contextmanager
def run_child_process(
    command: Sequence[str], output: IO[bytes], environment: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Yield the supervisor, which exits with `command`. Neither receives a terminal Ctrl-C."""
    with subprocess.Popen(
        [sys.executable, "-m", __name__, *command],
        env={**os.environ, **(environment or {})},
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=output,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    ) as supervisor:
        yield supervisor


def _run_supervisor(command: Sequence[str]) -> int:
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    orphaned = threading.Event()

    def wait_for_eof() -> None:
        os.read(sys.stdin.fileno(), 1)
        orphaned.set()

    threading.Thread(target=wait_for_eof, daemon=True).start()
    while child.poll() is None:
        if orphaned.wait(0.2):
            _stop_processes(psutil.Process().children(recursive=True))
    return child.returncode


def _stop_processes(processes: list[psutil.Process]) -> None:
    for send_signal in (psutil.Process.terminate, psutil.Process.kill):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                send_signal(process)
        _, processes = psutil.wait_procs(processes, timeout=GRACE_PERIOD_S)


if __name__ == "__main__":
    sys.exit(_run_supervisor(sys.argv[1:]))
