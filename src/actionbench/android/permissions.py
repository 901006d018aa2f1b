"""Reads and changes an app's runtime permissions, which Android grants in groups."""

import re
import shlex

from actionbench.android.apps import AppControl
from actionbench.android.device import Device
from actionbench.android.parsers.package import PermissionState
from actionbench.errors import DeviceRejectedError, Unverified

REQUEST_ACTION = "android.content.pm.action.REQUEST_PERMISSIONS"
NEVER_REQUESTED = PermissionState(granted=False)
_USER_FLAGS = {"USER_SET": "user-set", "USER_FIXED": "user-fixed"}
_GROUPS = [
    [f"android.permission.{name}" for name in names.split()]
    for names in (
        "READ_CONTACTS WRITE_CONTACTS GET_ACCOUNTS",
        "READ_CALENDAR WRITE_CALENDAR",
        "SEND_SMS RECEIVE_SMS READ_SMS RECEIVE_MMS RECEIVE_WAP_PUSH READ_CELL_BROADCASTS",
        "READ_CALL_LOG WRITE_CALL_LOG PROCESS_OUTGOING_CALLS",
        "READ_PHONE_STATE READ_PHONE_NUMBERS CALL_PHONE USE_SIP ANSWER_PHONE_CALLS ACCEPT_HANDOVER",
        "ACCESS_COARSE_LOCATION ACCESS_FINE_LOCATION ACCESS_BACKGROUND_LOCATION",
        "READ_EXTERNAL_STORAGE WRITE_EXTERNAL_STORAGE",
        "READ_MEDIA_IMAGES READ_MEDIA_VIDEO READ_MEDIA_VISUAL_USER_SELECTED ACCESS_MEDIA_LOCATION",
        "BLUETOOTH_ADVERTISE BLUETOOTH_CONNECT BLUETOOTH_SCAN UWB_RANGING NEARBY_WIFI_DEVICES",
        "BODY_SENSORS BODY_SENSORS_BACKGROUND",
    )
]


def get_permission_group(permission: str) -> list[str]:
    """Return `permission` and all others that the same prompt may cover."""
    return next((group for group in _GROUPS if permission in group), [permission])


def read_permission_controllers(device: Device) -> set[str]:
    """Return the system packages that handle permission requests. Any app can claim to."""
    handlers, system_packages = device.read_outputs(
        ["cmd", "package", "query-activities", "--brief", "-a", REQUEST_ACTION],
        # Without --user, a Secure Folder or work profile can make the command fail.
        ["pm", "list", "packages", "-s", "--user", "0"],
    )
    handler_packages = set(re.findall(r"([\w.]+)/", handlers))
    if not (controllers := handler_packages & set(re.findall(r"package:(\S+)", system_packages))):
        raise Unverified("no system package on the device handles REQUEST_PERMISSIONS")
    return controllers


class PermissionManager:
    """Changes an app's permissions, and journals their original state first."""

    def __init__(self, device: Device, app: AppControl) -> None:
        self._device = device
        self._app = app
        self._journaled_names: set[str] = set()
        self._granted_names: set[str] = set()

    def read_states(self) -> dict[str, PermissionState]:
        states = self._app.read_state().permissions
        self._granted_names = {name for name, state in states.items() if state.granted}
        return states

    def is_granted(self, name: str) -> bool:
        """Return whether `name` is granted. Query the device unless the last read said so."""
        return name in self._granted_names or self.read_state(name).granted

    def read_state(self, name: str) -> PermissionState:
        return self.read_states().get(name, NEVER_REQUESTED)

    def journal_state(self, name: str, state: PermissionState | None = None) -> None:
        """Journal the original `state` of the permission `name`, unless already journaled.

        If `state` is None, read it now for the entire group, which a prompt also changes.
        """
        if name in self._journaled_names:
            return
        names = [name] if state else get_permission_group(name)
        states = {name: state} if state else self.read_states()
        new_names = [member for member in names if member not in self._journaled_names]
        self._journaled_names.update(new_names)
        undo = [line for n in new_names for line in self._build_undo_commands(n, states.get(n))]
        # Ignore failures: old builds cannot change flags, and the app may be uninstalled.
        self._device.journal.record_undo("; ".join([*undo, "true"]))

    def grant_permission(self, name: str) -> None:
        self.journal_state(name)
        self._device.run_command(self._build_pm_command("grant", name))
        self._verify_state(name, granted=True)

    def revoke_permission(self, name: str) -> PermissionState:
        """Revoke `name` and clear its denial flags if supported. Revoking a grant kills the app.

        The entire group is revoked, because one granted member grants the others without a prompt.
        """
        self.journal_state(name)
        for member, state in self.read_states().items():
            if member in get_permission_group(name):
                self.journal_state(member, state)
                if state.granted:
                    self._device.run_command(self._build_pm_command("revoke", member))
                flags = _USER_FLAGS.values()
                self._device.shell(self._build_pm_command("clear-permission-flags", member, *flags))
        return self._verify_state(name, granted=False)

    def can_reset_denials(self, name: str) -> bool:
        """Return whether denial flags can be cleared, by trying it. `name` must be revoked."""
        command = self._build_pm_command("clear-permission-flags", name, "user-set")
        return "Unknown command" not in self._device.shell(command)

    def _build_undo_commands(self, name: str, state: PermissionState | None) -> list[str]:
        """Build commands that restore `state`. None means never requested or undeclared."""
        original = state or NEVER_REQUESTED
        commands = [self._build_pm_command("grant" if original.granted else "revoke", name)]
        for key, flag in _USER_FLAGS.items():
            action = "set" if key in original.flags else "clear"
            commands.append(self._build_pm_command(f"{action}-permission-flags", name, flag))
        return commands if state else [f"{command} >/dev/null 2>&1" for command in commands]

    def _verify_state(self, name: str, *, granted: bool) -> PermissionState:
        state = self.read_state(name)
        if state.granted != granted:
            action = "granted" if granted else "revoked"
            raise DeviceRejectedError(self._device.serial, f"{name} could not be {action} from adb")
        return state

    def _build_pm_command(self, action: str, *arguments: str) -> str:
        return shlex.join(["pm", action, self._app.package, *arguments])
