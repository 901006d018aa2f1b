"""Hold a run's command line in a form that can be stored, resumed and repeated."""

import secrets
import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import TypeAdapter, ValidationError

from actionbench.config.farm import AdbSource, FarmConfig
from actionbench.config.loading import load_yaml
from actionbench.config.run_spec import RevisionSpec, RunSpec
from actionbench.drivers.registry import DEFAULT_DRIVER, get_driver
from actionbench.errors import InputError
from actionbench.runner import option_values
from actionbench.runner.failed_sequences import read_failed_sequences
from actionbench.runner.option_values import build_revisions, get_single_value, resolve_file
from actionbench.runner.options import OptionValues, to_arguments
from actionbench.runner.pytest_arguments import make_arguments_absolute
from actionbench.runner.tasks import RunTask
from actionbench.storage.records import RunInfo
from actionbench.storage.run_directory import read_run_info

_PATH_OPTIONS = ("app", "farm", "policy", "commands")
_NAMED_PATH_OPTIONS = ("model", "apk", "prompt")
_TRANSIENT_OPTIONS = ("results", "resume", "deadline")
_DEVICE_OPTIONS = ("every-unit", "serial", "devices", "personality")
_SEQUENCE_OPTIONS = ("explore", "explore-seed", "sequence")
_SELECTION_OPTIONS = ("check", "function", "shard", *_SEQUENCE_OPTIONS, *_DEVICE_OPTIONS)


@dataclass(frozen=True)
class RunRequest:
    """A subcommand with its unparsed option values, which run.json stores as `settings.request`."""

    command: Literal["run", "demo"]
    values: OptionValues
    pytest_args: list[str] = field(default_factory=list)

    @classmethod
    def from_run_info(cls, info: RunInfo) -> Self:
        """Return the request that started a stored run."""
        try:
            return TypeAdapter(cls).validate_python(info.settings.get("request"))
        except ValidationError:
            raise InputError(f"run {info.id} has no valid settings.request in run.json") from None

    @property
    def results_directory(self) -> Path:
        return Path(get_single_value(self.values, "results") or "results").expanduser().absolute()

    @property
    def resume_directory(self) -> Path | None:
        """The run directory that `--resume` specifies by path or run id."""
        if (text := get_single_value(self.values, "resume")) is None:
            return None
        return Path(text).absolute() if Path(text).is_dir() else self.results_directory / text

    def merge_resumed_options(self) -> RunRequest:
        """Return this request, with omitted options taken from the run that it resumes, if any."""
        if not self.resume_directory:
            return self
        stored_request = self.from_run_info(read_run_info(self.resume_directory))
        values = stored_request.values | self.values
        pytest_args = self.pytest_args or stored_request.pytest_args
        return RunRequest(stored_request.command, values, pytest_args)

    def build_app_run_spec(self) -> RunSpec:
        """Return the run specification for `--app` and its revisions."""
        if not (app := get_single_value(self.values, "app")):
            raise InputError("pass --app PROFILE, or try `actionbench demo`")
        return self.build_run_spec(resolve_file("app", app), build_revisions(self.values))

    def build_run_spec(self, app: Path, revisions: list[RevisionSpec]) -> RunSpec:
        values = self.values
        driver = get_driver(get_single_value(values, "driver") or DEFAULT_DRIVER)
        cap_bytes = option_values.parse_size_bytes(values, "evidence-cap")
        run_spec = RunSpec(
            app=app,
            revisions=revisions,
            policy=next((resolve_file("policy", text) for text in values.get("policy", [])), None),
            commands=[resolve_file("commands", text) for text in values.get("commands", [])],
            sample=option_values.parse_count(values, "sample"),
            rounds=option_values.parse_count(values, "rounds", max_count=1000),
            checks=values.get("check", []),
            functions=values.get("function", []),
            driver=driver.name,
            test_device="test-device" in values,
            waive=values.get("waive", []),
            every_unit="every-unit" in values,
            shard=option_values.parse_shard(values),
            deadline_s=option_values.parse_duration_s(values, "deadline"),
            **self._parse_sequence_options(),
        )
        overrides = {} if cap_bytes is None else {"evidence_cap_bytes": cap_bytes}
        return run_spec.model_copy(update=overrides)

    def _parse_sequence_options(self) -> dict[str, Any]:
        values = self.values
        if (explore_s := option_values.parse_duration_s(values, "explore")) is None:
            if "explore-seed" in values:
                raise InputError("--explore-seed requires --explore")
            return {"sequence": get_single_value(values, "sequence")}
        if "sequence" in values:
            raise InputError("pass either --explore or --sequence")
        if not explore_s:
            raise InputError("--explore: expected a duration above 0, such as 20m")
        seed = option_values.parse_count(values, "explore-seed")
        return {
            "explore_s": explore_s,
            "explore_seed": seed or 1 + secrets.randbelow(option_values.MAX_COUNT),
            "failed_sequences": read_failed_sequences(self.results_directory),
        }

    def build_farm_config(self) -> FarmConfig:
        if path := get_single_value(self.values, "farm"):
            farm = load_yaml(resolve_file("farm", path), FarmConfig)
        else:
            farm = FarmConfig(adb=[AdbSource(serials=self.values.get("serial", []))])
        test_devices = farm.test_devices or "test-device" in self.values
        is_trusted = farm.trusted_network or "trusted-network" in self.values
        return farm.model_copy(update={"test_devices": test_devices, "trusted_network": is_trusted})

    def build_repeat_arguments(self, device_name: str | None, **filters: list[str]) -> list[str]:
        """Return the command line that runs the same revisions again on one device."""
        values = {name: raw for name, raw in self.values.items() if name not in _SELECTION_OPTIONS}
        values |= filters
        if device_name:
            values["personality" if self.command == "demo" else "serial"] = [device_name]
        elif "serial" in self.values:
            values["serial"] = self.values["serial"]
        request = replace(self, values=values).make_repeatable()
        pytest_arguments = ["--", *request.pytest_args] if self.pytest_args else []
        return ["actionbench", self.command, *to_arguments(request.values), *pytest_arguments]

    def format_repro_command(
        self, task: RunTask, device_name: str | None, sequence: str | None = None
    ) -> str:
        """Return a shell command that runs only `sequence` or else `task` again."""
        if sequence:
            return shlex.join(self.build_repeat_arguments(device_name, sequence=[sequence]))
        function = {"function": [task.function]} if task.function else {}
        arguments = self.build_repeat_arguments(device_name, check=[*task.checks], **function)
        return shlex.join(arguments)

    def make_repeatable(self) -> Self:
        """Return this request with absolute paths and without transient options."""
        stored = {k: texts for k, texts in self.values.items() if k not in _TRANSIENT_OPTIONS}
        values = {k: [_make_path_absolute(k, text) for text in stored[k]] for k in stored}
        return replace(self, values=values, pytest_args=make_arguments_absolute(self.pytest_args))


def _make_path_absolute(option: str, text: str) -> str:
    if option in _NAMED_PATH_OPTIONS:
        name, _, path = text.partition("=")
        return f"{name}={Path(path).expanduser().absolute()}"
    return str(Path(text).expanduser().absolute()) if option in _PATH_OPTIONS else text
