"""Runs a profile's steps."""

import os
import subprocess
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from actionbench.android.apps import AppControl
from actionbench.android.device import Device
from actionbench.android.permissions import PermissionManager
from actionbench.android.ui_hierarchy import UiNode
from actionbench.assistant.redaction import TextRedactor
from actionbench.assistant.screen_cache import ScreenCache
from actionbench.config.placeholders import build_placeholder_values, expand_placeholders
from actionbench.config.profile import AppProfile
from actionbench.config.run_spec import RevisionSpec
from actionbench.config.steps import ElementSelector, PushFileStep, StepConfig, TypeTextStep
from actionbench.errors import InputError, Unverified

_HOST_TIMEOUT_S = 120
_MAX_SWIPES = 15


@dataclass(repr=False)
class StepExecutor:
    _profile: AppProfile
    _device: Device
    _app: AppControl
    _screen: ScreenCache
    _permissions: PermissionManager
    _redactor: TextRedactor
    clear_data: Callable[[], None] = field(init=False)
    """Runs the `clear_data` step. It is set later, because AppLifecycle itself runs steps."""

    def __post_init__(self) -> None:
        self.placeholders = build_placeholder_values(self._profile, RevisionSpec())

    def run_steps(self, steps: Iterable[StepConfig]) -> None:
        """Run `steps`. Raise Unverified, naming the selector, if an element does not appear."""
        for step in steps:
            target = step.tap or step.wait or (step.type and step.type.into)
            if step.optional and target and not self._screen.read_screen().screen.find_node(target):
                continue
            self._run_step(step)

    def expand_text(self, text: str, *, quoted: bool = False) -> str:
        return expand_placeholders(text, self.placeholders, quoted=quoted)

    def wait_for(self, selector: ElementSelector) -> UiNode:
        description = f"{selector} to appear"
        return self._screen.wait_until(lambda view: view.screen.find_node(selector), description)

    def wait_until_hidden(self, selector: ElementSelector) -> None:
        self._screen.wait_until(
            lambda view: bool(view.screen.windows) and not view.screen.find_node(selector),
            f"{selector} to disappear",
        )

    def run_host_command(self, arguments: Sequence[str]) -> str:
        try:
            return subprocess.run(
                [self.expand_text(argument) for argument in arguments],
                cwd=self._profile.directory,
                env={**os.environ, "ANDROID_SERIAL": self._device.serial},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_HOST_TIMEOUT_S,
                check=True,
            ).stdout
        except (OSError, subprocess.SubprocessError) as error:
            raise Unverified(f"a `host` command failed: {error}") from error

    def _run_step(self, step: StepConfig) -> None:
        match step:
            case StepConfig(tap=ElementSelector() as target):
                self._screen.tap_node(self.wait_for(target))
            case StepConfig(type=TypeTextStep() as typing):
                self._type_text(typing)
            case StepConfig(wait=ElementSelector() as target):
                self.wait_for(target)
            case StepConfig(wait_gone=ElementSelector() as target):
                self.wait_until_hidden(target)
            case StepConfig(scroll_to=ElementSelector() as target):
                self._scroll_to_element(target)
            case StepConfig(press="back" | "home" | "enter" as key):
                self._screen.press_key(key)
            case _:
                self._screen.invalidate_cache()
                self._run_non_ui_step(step)

    def _run_non_ui_step(self, step: StepConfig) -> None:
        match step:
            case StepConfig(open=str(link)):
                self._app.start_activity(None, self.expand_text(link))
            case StepConfig(shell=str(command)):
                self._device.run_command(self.expand_text(command, quoted=True))
            case StepConfig(host=list(arguments)):
                self.run_host_command(arguments)
            case StepConfig(push=PushFileStep(to=target, file=file, text=text)):
                source = file or self.expand_text(text or "").encode()
                self._device.push_file(source, self.expand_text(target))
            case StepConfig(grant=str(permission)):
                self._permissions.grant_permission(self.expand_text(permission))
            case StepConfig(clear_data=True):
                self.clear_data()

    def _type_text(self, step: TypeTextStep) -> None:
        text = self._read_secret(step.env) if step.env else self.expand_text(step.text or "")
        node = self.wait_for(step.into)
        self._screen.set_text(step.into, node.package, text, masked=node.has_flag("password"))

    def _read_secret(self, name: str) -> str:
        if not (secret := os.environ.get(name)):
            raise InputError(
                f"a `type` step reads the environment variable {name}, which is not set"
            )
        self._redactor.add_secret(secret)
        return secret

    def _scroll_to_element(self, target: ElementSelector) -> None:
        for _ in range(_MAX_SWIPES):
            screen = self._screen.read_screen().screen
            if screen.find_node(target):
                return
            if areas := [node for node in screen.iter_nodes() if node.has_flag("scrollable")]:
                (x, _), (_, top, _, bottom) = areas[0].center, areas[0].bounds
                quarter, ui = (bottom - top) // 4, self._screen.get_driver_for_input()
                ui.swipe_screen((x, bottom - quarter), (x, top + quarter))
        self.wait_for(target)
