"""Leases devices with file locks, which the OS releases when a process dies."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from actionbench.errors import DeviceRejectedError


@contextmanager
def acquire_lease(name: str, timeout_s: float) -> Iterator[None]:
    """Lock `name` against all other processes and users, waiting up to `timeout_s`."""
    # The default ignores TMPDIR, which CI sets per job.
    default_path = Path(os.environ.get("PROGRAMDATA", "/tmp"), "actionbench-leases")
    directory = Path(os.environ.get("ACTIONBENCH_LEASES", default_path))
    with suppress(FileExistsError):
        directory.mkdir(parents=True)
        directory.chmod(0o777)
    digest = hashlib.sha256(name.encode()).hexdigest()[:32]
    lock = FileLock(directory / f"{digest}.lock", mode=0o666, thread_local=False)
    try:
        acquired_lock = lock.acquire(timeout=timeout_s)
    except Timeout:
        hint = (
            "Wait for that job to end, or set recovery.lease_wait_s in a farm file to queue for it"
        )
        raise DeviceRejectedError(name, f"is leased to another job on this host. {hint}") from None
    with acquired_lock:
        yield
