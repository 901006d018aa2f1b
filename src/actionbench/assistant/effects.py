"""Reads the profile's probes: their rows show the app's effects and the signed-in account."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from actionbench.android.device import Device, ShellResult
from actionbench.assistant.log_monitor import LogMonitor
from actionbench.assistant.steps import StepExecutor
from actionbench.config.functions import FunctionConfig
from actionbench.config.patterns import search_pattern
from actionbench.config.profile import AppProfile, ProbeConfig, ScreenProbe
from actionbench.errors import InputError, Unverified

type ProbeReadings = dict[str, list[str] | Unverified]
"""The rows of each probe, or the error that prevented reading it."""

_ROW = re.compile(r"^Row: \d+ ", re.MULTILINE)
_ERROR_OUTPUT = re.compile(r"^(Error while accessing provider:|Can't find service)", re.MULTILINE)


@dataclass(frozen=True)
class ProbeEffect:
    probe: str
    change: Literal["added", "removed"]
    row: str
    since_time_s: float = field(default=0, compare=False, repr=False)
    """The host's monotonic time of the previous read of `probe`, which did not show it."""
    tap_count: int | None = field(default=None, compare=False, repr=False)
    """How often Confirm had been tapped in the turn when it was observed."""
    missing_permissions: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    """The permissions of its possible causes that were not granted when it was observed."""
    may_be_external: bool = field(default=False, compare=False, repr=False)
    """Whether steps, a launch or the test itself may have caused it, instead of a command."""

    def __str__(self) -> str:
        return f"{self.probe} {self.change} [{self.row}]"

    def matches_function(self, function: FunctionConfig) -> bool:
        rule = function.effect
        return rule is not None and (rule.probe, rule.change) == (self.probe, self.change)


def strip_row_id(effect: ProbeEffect) -> str:
    """Return the row of `effect` without a new `_id`, which could be confused with a value."""
    return effect.row if effect.change == "removed" else re.sub(r"\b_id=\d+", "", effect.row)


@dataclass(repr=False)
class ProbeReader:
    _device: Device
    _log: LogMonitor
    _steps: StepExecutor

    def read_probe(self, probe: ProbeConfig) -> list[str]:
        """Return the rows of `probe`. If it is unreadable, raise Unverified instead of []."""
        reading = (self.read_remote({"": probe}) | self.read_local({"": probe}))[""]
        if isinstance(reading, Unverified):
            raise reading
        return reading

    def read_remote(self, probes: Mapping[str, ProbeConfig]) -> ProbeReadings:
        """Read the `probes` that need neither screen nor log. This is thread-safe."""
        readings: ProbeReadings = {}
        commands = {name: line for name, p in probes.items() if (line := self._build_command(p))}
        try:
            results = self._device.execute_commands(*commands.values()) if commands else []
            for name, result in zip(commands, results, strict=True):
                readings[name] = _parse_rows(probes[name], result)
        except Unverified as error:
            readings = dict.fromkeys(commands, error)
        for name, probe in probes.items():
            if probe.host:
                try:
                    readings[name] = _split_lines(self._steps.run_host_command(probe.host))
                except Unverified as error:
                    readings[name] = error
        return readings

    def read_local(self, probes: Mapping[str, ProbeConfig]) -> ProbeReadings:
        """Read the `probes` that use the screen or the log."""
        readings: ProbeReadings = {}
        for name, probe in probes.items():
            try:
                if probe.activity:
                    readings[name] = self._read_activities(probe.activity)
                elif probe.screen:
                    readings[name] = self._read_screen_rows(probe.screen)
            except Unverified as error:
                readings[name] = error
        return readings

    def _build_command(self, probe: ProbeConfig) -> str | None:
        if probe.content:
            return shlex.join(["content", "query", "--uri", self._steps.expand_text(probe.content)])
        return probe.shell and self._steps.expand_text(probe.shell, quoted=True)

    def _read_activities(self, pattern: str) -> list[str]:
        if not self._log.sync_log():
            raise Unverified("an `activity` probe requires logcat, which is disabled on the device")
        return [text for text in self._log.started_activities if search_pattern(pattern, text)]

    def _read_screen_rows(self, probe: ScreenProbe) -> list[str]:
        self._steps.run_steps(probe.open)
        rows = self._steps.wait_for(probe.shows).window.find_nodes(probe.rows)
        self._steps.run_steps(probe.close)
        if rows and rows[-1].is_at_scroll_edge:
            raise Unverified(
                f"the list of {probe.rows} runs past the screen, so changes may be hidden: "
                "shorten it with the profile's `reset` steps, or use another kind of probe"
            )
        return [" | ".join(label.text for label in row.find_labels()) or row.desc for row in rows]


@dataclass(repr=False)
class AccountGuard:
    """Blocks commands to a real account, where a wrong call could pay a real contact."""

    _profile: AppProfile
    _probes: ProbeReader
    _is_test_device: bool
    is_verified: bool = False

    def require_test_account(self) -> None:
        """Raise InputError unless the probe has shown a test account. Call it before a command."""
        if self.is_verified or self._is_test_device:
            return
        is_risky = any(function.may_need_confirmation for function in self._profile.functions)
        if is_risky and (reason := self._find_failure_reason()):
            raise InputError(
                f"{self._profile.name} can send, delete or pay, and {reason}. No command is sent "
                "until the test_account probe matches, or you pass --test-device"
            )
        self.is_verified = True

    def _find_failure_reason(self) -> str | None:
        if not (config := self._profile.test_account):
            return "test_account is not set in the profile"
        try:
            rows = self._probes.read_probe(config.probe)
        except Unverified as error:
            return str(error)
        if any(search_pattern(config.matches, row) for row in rows):
            return None
        return f"no row of test_account.probe matches {config.matches!r}"


def _parse_rows(probe: ProbeConfig, result: ShellResult) -> list[str] | Unverified:
    """Parse `result`. `content` and `dumpsys` exit with 0 on errors, even after some rows."""
    text = result.output.replace("\r\n", "\n").strip()
    if error := _ERROR_OUTPUT.search(text):
        text = text[error.start() :]
    elif not probe.content and result.exit_code == 0:
        return _split_lines(text)
    elif probe.content and (text == "No result found." or _ROW.match(text)):
        return [row.strip() for row in _ROW.split(text)[1:]]
    first_lines = " ".join(text.splitlines()[:2])
    return Unverified(f"the probe `{probe.content or probe.shell}` failed: {first_lines}")


def _split_lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]
