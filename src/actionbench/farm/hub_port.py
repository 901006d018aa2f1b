"""Switches a device's USB hub port off, and ensures that it is switched on again."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

from actionbench.android.journal import get_state_directory
from actionbench.config.farm import PowerSwitchConfig
from actionbench.errors import Unverified

SWITCH_TIMEOUT_S = 30


class HubPort:
    """A hub port, whose off state a marker file records. Only the lease holder may use it.

    The commands are not stored, because those of a networked hub contain its password.
    """

    def __init__(self, device_id: str, switch: PowerSwitchConfig) -> None:
        self._marker_path = get_state_directory() / "ports-off" / f"{quote(device_id, safe='')}.off"
        self._switch = switch

    @contextmanager
    def disable_power(self) -> Iterator[None]:
        """Switch the port off inside the context, and always on again, even after an error."""
        self._marker_path.parent.mkdir(parents=True, exist_ok=True)
        self._marker_path.touch()
        try:
            _run_command(self._switch.off)
            yield
        finally:
            self.restore_power()

    def restore_power(self) -> None:
        """Switch the port on if a run left it off. If that fails, the next run retries."""
        if self._marker_path.exists():
            _run_command(self._switch.on)
            self._marker_path.unlink()


def _run_command(command: list[str]) -> None:
    """Run `command`. Errors omit its arguments and output, which may contain a password."""
    prefix = f"the hub port command {command[0]}"
    try:
        process = subprocess.run(command, capture_output=True, timeout=SWITCH_TIMEOUT_S)
    except OSError as error:
        raise Unverified(f"{prefix} cannot be run: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise Unverified(f"{prefix} timed out after {SWITCH_TIMEOUT_S} s") from None
    if process.returncode:
        raise Unverified(f"{prefix} failed with exit code {process.returncode}")
