"""Scripts the model output of the next turn, through the app's debug hook."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass

from actionbench.android.device import Device
from actionbench.config.profile import AppProfile, HookConfig
from actionbench.errors import Unverified


class HookUnavailableError(Unverified):
    """The profile has no `hook`, or the installed build does not respond to it."""


@dataclass(frozen=True)
class ScriptedOutput:
    outputs: Sequence[str]
    """The output of each model step, in order."""
    repeat: bool = False
    """Repeat the last output indefinitely."""


def require_hook(profile: AppProfile) -> HookConfig:
    if profile.hook is None:
        raise HookUnavailableError("this requires the injection hook, but `hook` is not set")
    return profile.hook


def send_script(device: Device, profile: AppProfile, script: ScriptedOutput) -> bool:
    """Broadcast `script` to the hook, and return whether the app accepted it."""
    payload = json.dumps({"outputs": list(script.outputs), "repeat": script.repeat})
    command = ["am", "broadcast", "-p", profile.app.package, "-a", require_hook(profile).action]
    encoded = base64.b64encode(payload.encode()).decode()
    output = device.run_command([*command, "--es", "script", encoded])
    if "Broadcast completed" not in output:
        raise Unverified(f"the hook's broadcast was not delivered: {output.strip()}")
    return 'data="armed"' in output
