"""Accesses a remote host through an execnet gateway, without a shared file system.

An agent on the host discovers and leases its devices and receives the run's files. The host's
workers start through the same gateway.
"""

import shlex
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from importlib.metadata import version
from pathlib import Path

import execnet

from actionbench.config.farm import FarmConfig, HostConfig
from actionbench.errors import DeviceError, InputError
from actionbench.farm import file_transfer
from actionbench.farm.discovery import discover_devices
from actionbench.farm.execnet_adapter import CONNECTION_ERRORS
from actionbench.farm.leased_device import DeviceInventory, UnavailableDevice

RESPONSE_TIMEOUT_S = 120
"""The timeout of a request, in addition to the waits that the farm file configures."""
SSH_OPTIONS = "-o BatchMode=yes -o ConnectTimeout=30 -o ServerAliveInterval=15"

_AGENT_SOURCE = f"from {__name__} import run_agent; run_agent(channel)"


class RemoteHost:
    """The controller's side of the connection to one host's agent."""

    def __init__(self, host: HostConfig, gateway_id: str, gateways: execnet.Group) -> None:
        self.id, self.name = gateway_id, host.name
        self.remote_root = ""
        """The remote directory that corresponds to the local file system root."""
        self._host, self._gateways = host, gateways
        self._agent: execnet.Channel | None = None
        self._handshake_done = threading.Event()
        """Set when the handshake has succeeded or failed."""

    def start_discovery(
        self, farm: FarmConfig, serials: Sequence[str]
    ) -> Callable[[], DeviceInventory]:
        """Start discovering the host's devices. Return a function that waits for the result."""
        future: Future[DeviceInventory] = Future()

        def run_discovery() -> None:
            try:
                future.set_result(self._request_inventory(farm, serials))
            except Exception as error:
                future.set_exception(error)
            self._handshake_done.set()

        def wait_for_inventory() -> DeviceInventory:
            boot_timeout_s = max((emulator.boot_s for emulator in self._host.emulators), default=0)
            recovery = farm.recovery
            try:
                if not self._handshake_done.wait(recovery.host_silence_s):
                    raise TimeoutError
                return future.result(RESPONSE_TIMEOUT_S + boot_timeout_s + recovery.lease_wait_s)
            except (*CONNECTION_ERRORS, AssertionError) as error:  # execnet asserts its handshake.
                entry = UnavailableDevice(name=self.name, message=self._format_error(error))
                return DeviceInventory(unavailable=[entry])

        # execnet's handshake has no timeout, so it runs on a daemon thread.
        threading.Thread(target=run_discovery, daemon=True).start()
        return wait_for_inventory

    def send_files(self, paths: Sequence[Path]) -> None:
        """Copy the files and directories in `paths` into `remote_root`."""
        assert self._agent
        try:
            file_transfer.send_files(self._agent, paths, RESPONSE_TIMEOUT_S)
        except CONNECTION_ERRORS as error:
            raise DeviceError(self.name, self._format_error(error)) from error

    def is_responsive(self) -> bool:
        try:
            self._gateways[self.id].remote_exec("pass").waitclose(RESPONSE_TIMEOUT_S)
        except CONNECTION_ERRORS:
            return False
        return True

    def close(self) -> None:
        """Release the host's leases and stop the processes that its agent started."""
        if self._agent:
            with suppress(*CONNECTION_ERRORS):
                self._agent.send(None)
                self._agent.waitclose(RESPONSE_TIMEOUT_S)

    def _request_inventory(self, farm: FarmConfig, serials: Sequence[str]) -> DeviceInventory:
        ssh_spec = f"ssh={SSH_OPTIONS} {self._host.ssh}//python={shlex.quote(self._host.python)}"
        spec = f"socket={self._host.socket}" if self._host.socket else ssh_spec
        gateway = self._gateways.makegateway(f"{spec}//id={self.id}")
        self._handshake_done.set()
        agent = gateway.remote_exec(_AGENT_SOURCE)
        if (actual := agent.receive()) != (expected := version("actionbench")):
            raise InputError(f"{self.name} has actionbench {actual}; install {expected} there")
        farm_json = farm.model_dump_json(exclude={"virtual"})  # Its app_files are local paths.
        agent.send((farm_json, self._host.model_dump_json(), list(serials)))
        self.remote_root, inventory_json = agent.receive()
        self._agent = agent
        inventory = DeviceInventory.model_validate_json(inventory_json)
        devices = [device.model_copy(update={"gateway": self.id}) for device in inventory.devices]
        return DeviceInventory(devices=devices, unavailable=inventory.unavailable)

    def _format_error(self, error: Exception) -> str:
        detail = str(error).strip().rpartition("\n")[2] or "no response"
        return (
            f"host {self.name} is unavailable ({detail}). "
            "Check that it is reachable without a prompt, and has actionbench installed"
        )


def run_agent(channel: execnet.Channel) -> None:
    """Run the remote agent, which holds the leases until the controller stops or exits."""
    channel.send(version("actionbench"))
    farm, host, serials = channel.receive()
    with ExitStack() as stack:
        remote_root = stack.enter_context(tempfile.TemporaryDirectory(prefix="actionbench-"))
        sources = HostConfig.model_validate_json(host)
        inventory = discover_devices(FarmConfig.model_validate_json(farm), sources, serials, stack)
        channel.send((remote_root, inventory.model_dump_json()))
        file_transfer.receive_files(channel, Path(remote_root))
