"""Open a worker's device lazily, reconnect it after a fault, and restore its settings."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from actionbench import errors
from actionbench.android.device import Device
from actionbench.android.device_setup import configure_device
from actionbench.android.leases import acquire_lease
from actionbench.assistant.assistant import Assistant
from actionbench.assistant.installer import InstalledBuild
from actionbench.config.run_spec import RevisionSpec
from actionbench.drivers import registry
from actionbench.errors import DeviceError, DeviceRejectedError, InputError, Unverified
from actionbench.farm.hub_port import HubPort
from actionbench.farm.leased_device import LeasedDevice
from actionbench.runner.messages import WorkerConfig
from actionbench.storage.builds import find_build_change
from actionbench.storage.records import BuildRecord, DeviceInfo, RunRecord, build_note

LEASE_TIMEOUT_S = 30
"""The time that a killed job's worker may take to release the device."""
RETRY_INTERVAL_S = 0.25
STOPPING_RECONNECT_TIMEOUT_S = 10
"""The timeout for reconnecting to and restoring a device after the run is stopped."""


class DeviceConnection:
    """Owns a worker's lease, device session and assistant, across tests and reconnections."""

    def __init__(
        self, device: LeasedDevice, config: WorkerConfig, send_record: Callable[[RunRecord], None]
    ) -> None:
        self.leased_device = device
        self.assistant: Assistant | None = None
        """None while the connection is closed."""
        self._is_lost = False
        self.recorded_builds: dict[str, BuildRecord] = {}
        """By revision name: the build that the run first recorded on this device."""
        self.recorded_failures: dict[str | None, set[tuple[str, str | None]]] = {}
        """By revision name: the check id and function name of each failure on this device."""
        self._inputs, self._send_record = config.inputs, send_record
        self._reconnect_s = config.recovery.reconnect_s
        self._session_stack, self._lease_stack = ExitStack(), ExitStack()
        self._has_lease = False

    def open_assistant(self) -> Assistant:
        if not self.assistant:
            with ExitStack() as stack:
                self.assistant = self._create_assistant(stack)
                self._session_stack = stack.pop_all()
        return self.assistant

    def recover_device(self, is_stopping: Callable[[], bool]) -> str | None:
        """Reopen the connection. Return an error message if the device stays unreachable."""
        self._close_session()
        try:
            self._retry_with_reconnect(self.open_assistant, self._reconnect_s, is_stopping)
        except DeviceError as error:
            self._is_lost = not is_stopping()
            return str(error)
        return None

    def close(self, *, force: bool = False) -> None:
        """Restore the device. Even if it was never opened, this undoes a killed run's changes."""
        timeout_s = STOPPING_RECONNECT_TIMEOUT_S if force else self._reconnect_s
        with self._lease_stack:
            if self.assistant:
                with suppress(DeviceError, errors.CheckFailed, Unverified):
                    # Leave no open dialog that someone could confirm.
                    self.assistant.lifecycle.stop_app()
            self._close_session()
            try:
                self._retry_with_reconnect(self._restore_device, timeout_s, lambda: self._is_lost)
            except DeviceError as error:
                message = f"settings could not be restored until the next run: {error.reason}"
                self.send_notice(message)

    def _create_assistant(self, stack: ExitStack) -> Assistant:
        inputs = self._inputs
        device = self._connect_device(stack)
        self._undo_changes(device)
        for notice in configure_device(device, inputs.policy.conditioning.brightness):
            self.send_notice(notice)
        leased, run_spec = self.leased_device, inputs.run_spec
        session = leased.start_session(device, inputs.profile.app.package, run_spec.driver)
        test_device = run_spec.test_device or leased.settings.test_device
        assistant = Assistant(stack.enter_context(session), inputs.profile, test_device=test_device)
        assistant.lifecycle.on_revision_installed = self._report_build
        return stack.enter_context(assistant)

    def _connect_device(self, stack: ExitStack) -> Device:
        if (lease := self.leased_device.lease) and not self._has_lease:
            self._lease_stack.enter_context(acquire_lease(f"{lease}, in use", LEASE_TIMEOUT_S))
            self._has_lease = True
        device = stack.enter_context(self.leased_device.open_device(self._inputs.run_spec.driver))
        with suppress(Unverified):  # Some vendors allow no shell.
            if device.shell("getprop sys.boot_completed").strip() != "1":
                reason = "Android has not finished booting"
                raise errors.DeviceDisconnectedError(device.serial, reason)
        self._require_same_device(device.info)
        device.journal  # noqa: B018 - open it under the reported id, before `info` is replaced
        device.info = self.leased_device.info
        return device

    def _require_same_device(self, actual: DeviceInfo) -> None:
        """Reject an address that now leads to another device, or, at a vendor, another model."""
        leased = self.leased_device.info
        has_same_id = actual.device_id == self.leased_device.reported_id
        is_same_device = has_same_id and actual.fingerprint == leased.fingerprint
        is_vendor_device = not self.leased_device.address.has_adb
        if actual.model != leased.model or not (is_same_device or is_vendor_device):
            raise DeviceRejectedError(
                leased.serial,
                f"this address now leads to {actual.device_id} ({actual.fingerprint}), "
                f"not to {leased.device_id} ({leased.fingerprint}), which the run started with",
            )

    def _restore_device(self) -> None:
        with ExitStack() as stack:
            self._undo_changes(self._connect_device(stack))

    def _undo_changes(self, device: Device) -> None:
        if switch := self.leased_device.settings.power:
            try:
                HubPort(device.info.device_id, switch).restore_power()
            except Unverified as hub_error:
                self.send_notice(f"a killed run left the hub port off: {hub_error}")
        try:
            device.journal.undo_changes()
        except DeviceRejectedError as restore_error:
            self.send_notice(f"a setting could not be restored: {restore_error}")

    def _close_session(self) -> None:
        self.assistant = None
        with suppress(DeviceError):
            self._session_stack.close()

    def _retry_with_reconnect(
        self, action: Callable[[], object], timeout_s: float, is_stopping: Callable[[], bool]
    ) -> None:
        deadline_s = time.monotonic() + timeout_s
        while True:
            try:
                action()
                return
            except DeviceError as error:
                is_overdue = time.monotonic() > deadline_s
                if isinstance(error, DeviceRejectedError) or is_overdue or is_stopping():
                    raise
            time.sleep(RETRY_INTERVAL_S)
            with suppress(DeviceError):
                registry.reconnect_device(self.leased_device.address)

    def _report_build(self, revision: RevisionSpec, installed_build: InstalledBuild) -> None:
        """Record the installed build, or raise InputError if the run has recorded another one."""
        if revision not in self._inputs.run_spec.revisions:
            return
        state = installed_build.state
        build = BuildRecord(
            device=self.leased_device.info.device_id,
            revision=revision.name,
            version_name=state.version_name,
            version_code=state.version_code,
            debuggable=state.debuggable,
            apk_sha256=installed_build.apk_sha256,
        )
        if build.revision not in self.recorded_builds:
            self.recorded_builds[build.revision] = build
            self._send_record(build)
        elif change := find_build_change(self.recorded_builds[build.revision], build):
            raise InputError(f"{change}. Reinstall the first build and resume, or start a new run")

    def send_notice(self, message: str) -> None:
        self._send_record(build_note("notice", message, self.leased_device.info.device_id))
