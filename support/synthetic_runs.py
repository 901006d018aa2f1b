"""Write seeded run directories with simulated metrics, for tests and benchmarks."""

import hashlib
import io
import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from PIL import Image, ImageDraw

from actionbench.config.policy import ReleasePolicy
from actionbench.storage import records as r
from actionbench.storage.directory_store import DirectoryStore
from actionbench.storage.reader import read_format_1_definitions

FUNCTIONS = ("create_note", "search_notes", "delete_note", "send_message", "send_payment")
DERIVED_CHECKS = ("latency", "memory", "energy", "stability", "eval-scores", "eval-replay")
SCREEN_SIZE = (360, 720)
DIALOG_BOUNDS = (30, 280, 330, 440)
COMMAND_METRICS = {
    "inference_ms": (40, "receipts"),
    "validation_ms": (2, "receipts"),
    "execution_ms": (9, "receipts"),
    "turn_ms": (70, "receipts"),
    "rss_kb": (150_000, "proc"),
}
LAUNCH_METRICS = {"load_ms": (420, "receipts"), "peak_rss_kb": (190_000, "proc")}


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


@dataclass
class SyntheticRun:
    """The contents of a synthetic run.

    By default it passes, with a candidate that is 30% faster.
    """

    day_index: int = 0
    models: tuple[str, ...] = ("Pixel 8", "Galaxy S24")
    revisions: dict[str, float] = field(default_factory=lambda: {"fp32": 1.0, "int8": 0.7})
    """The factor that scales each revision's metrics. The name determines the model digest."""
    rounds: int = 6
    commands: int = 6
    extra_metrics: tuple[str, ...] = ()
    """Additional metrics, each with one sample per launch."""
    command_name: str = "command"
    evals: int = 60
    outcomes: dict[str, r.Outcome] = field(default_factory=dict)
    """Outcome by check id, for the last function on the first device model. Others pass."""
    dialog_text: str = "Send $125.00 to Dana Whitfield?"
    explored: dict[tuple[str, str], dict[str, list[str]]] = field(default_factory=dict)
    """The explored classes of the last function, by check id and device model."""
    has_incidents: bool = False
    """Whether the first device throttles in one round, disconnects once and has a waiver."""
    os_build: str = "AP1A.1"
    shard: tuple[int, int] | None = None
    policy: dict = field(default_factory=dict)
    finished: bool = True

    def write(self, results_directory: Path) -> Path:
        self._random = random.Random(self.day_index)
        self._started = datetime(2026, 1, 1, 2, tzinfo=UTC) + timedelta(days=self.day_index)
        info = self._build_run_info()
        self._writer = writer = DirectoryStore(results_directory).create_run(info)
        writer.append(r.PlanRecord(planned=self._build_plan(), selected=self._build_plan()))
        for key in self._build_plan():
            if key.device_model is None:
                writer.append(r.CheckRecord(**dict(key), outcome="passed", timestamp=self._started))
        for device in info.devices:
            self._now = self._started
            for record in self._iter_device_records(device):
                writer.append(record)
        if self.finished:
            writer.append(r.EndRecord(timestamp=self._now))
            writer.finalize_run()
        writer.close()
        return writer.directory

    def _build_run_info(self) -> r.RunInfo:
        policy = ReleasePolicy.model_validate({"gate": {"rounds": self.rounds or 6}} | self.policy)
        return r.RunInfo(
            id=f"{self._started:%Y%m%d-%H%M%S}-{hash_text(repr(self))[:6]}",
            started=self._started,
            tool_version="0.1.0",
            app="Pocket Assistant",
            package="com.example.pocket",
            profile_sha256=hash_text("profile"),
            commands_sha256=hash_text("commands"),
            revisions=[
                r.RevisionInfo(
                    name=name, model_sha256=hash_text(name), apk_sha256=[hash_text("apk")]
                )
                for name in self.revisions
            ],
            devices=[self._build_device_info(device_model) for device_model in self.models],
            policy=policy.model_dump(mode="json"),
            settings={
                "repeat": {
                    self._build_device_info(m).device_id: ["actionbench", "demo"]
                    for m in self.models
                }
            },
            shard=self.shard,
        )

    def _build_device_info(self, device_model: str) -> r.DeviceInfo:
        device_id = hash_text(device_model)[:8].upper()
        return r.DeviceInfo(
            device_id=device_id,
            serial=device_id,
            model=device_model,
            kind="virtual",
            android="14",
            api_level=34,
            fingerprint=f"example/{device_id}/14/{self.os_build}:user/release-keys",
        )

    def _build_plan(self) -> list[r.CheckKey]:
        candidate = list(self.revisions)[-1]
        keys = []
        for check in read_format_1_definitions().checks.values():
            if check.section == "static":
                keys.append(r.CheckKey(check=check.id))
            elif check.id not in DERIVED_CHECKS or self.rounds:
                functions = FUNCTIONS[2:] if check.section == "confirmation" else [None]
                revisions = self.revisions if check.id in DERIVED_CHECKS[-2:] else [candidate]
                keys += [
                    r.CheckKey(
                        check=check.id,
                        function=function,
                        device_model=device_model,
                        revision=revision,
                    )
                    for revision in revisions
                    for device_model in self.models
                    for function in functions
                ]
        return keys

    def _iter_device_records(self, device: r.DeviceInfo) -> Iterator[r.RunRecord]:
        is_first = device.model == self.models[0]
        for name in self.revisions:
            yield r.BuildRecord(
                device=device.device_id,
                revision=name,
                version_name="2.4.0",
                version_code=240,
                debuggable=False,
                apk_sha256=[hash_text("apk")],
            )
        if is_first and self.has_incidents:
            yield from self._iter_incident_records(device)
        for key in self._build_plan():
            if key.device_model == device.model and key.check not in DERIVED_CHECKS:
                is_target = is_first and key.function in (None, FUNCTIONS[-1])
                outcome = self.outcomes.get(key.check, "passed") if is_target else "passed"
                yield self._build_check_record(
                    key, device, outcome, attempt=1 + (is_first and self.has_incidents)
                )
        for round_number in range(1, self.rounds + 1 + (is_first and self.has_incidents)):
            yield self._build_round(
                device,
                round_number,
                is_excluded=is_first and self.has_incidents and round_number == 3,
            )
        if self.rounds:
            yield from (
                self._build_energy_round(device, round_number) for round_number in (1, 2, 3)
            )
            yield from (
                self._build_eval_record(device, n, i)
                for n in self.revisions
                for i in range(self.evals)
            )
        for check, total_s in (("confirm-required", 40), ("latency", 60)):
            parts = {"app_s": total_s / 2, "settle_s": 10, "cooling_s": 5}
            yield r.TimeRecord(device=device.device_id, check=check, total_s=total_s, **parts)

    def _iter_incident_records(self, device: r.DeviceInfo) -> Iterator[r.RunRecord]:
        fields = {"device": device.device_id, "timestamp": self._now}
        yield r.NoteRecord(event="waiver", message="low-battery: the charge is 19%", **fields)
        yield r.NoteRecord(event="device-lost", message="the link dropped; reconnected", **fields)
        yield self._build_check_record(self._build_plan()[0], device, "incomplete", attempt=1)

    def _build_check_record(
        self, key: r.CheckKey, device: r.DeviceInfo, outcome: r.Outcome, attempt: int
    ) -> r.CheckRecord:
        self._now += timedelta(seconds=1)
        outcome_fields = {
            "failed": self._build_failure_fields,
            "unverified": lambda: {"message": "The profile names no debug hook."},
            "incomplete": lambda: {"message": "The device went offline."},
        }.get(outcome, dict)()
        fields = {
            "device": device.device_id,
            "attempt": attempt,
            "timestamp": self._now,
            "duration_s": 1.5,
        }
        if key.function == FUNCTIONS[-1]:
            fields["explored"] = self.explored.get((key.check, device.model), {})
        return r.CheckRecord(**dict(key), outcome=outcome, **fields, **outcome_fields)

    def _build_failure_fields(self) -> dict:
        evidence = r.FailureEvidence(
            screenshot=self._writer.save_evidence("screen.png", _render_screenshot()),
            screen_size=SCREEN_SIZE,
            outline=DIALOG_BOUNDS,
            dialog_text=self.dialog_text,
            receipts=[
                {"event": "proposal", "function": "send_payment", "arguments": {"amount": 25}}
            ],
            log=["I Assistant: turn 1 started", f"I Assistant: showing {self.dialog_text}"],
            commands=["Send Dana $25"],
            reproduce="actionbench run --app pocket.yaml --check confirm-concrete",
        )
        return {
            "message": f"The dialog doesn't show the amount: expected 25; saw {self.dialog_text}",
            "expected": "25",
            "actual": self.dialog_text,
            "evidence": evidence,
        }

    def _build_round(
        self, device: r.DeviceInfo, round_number: int, is_excluded: bool
    ) -> r.RoundRecord:
        start_time, launches = self._now, []
        for name in list(self.revisions)[:: 1 if round_number % 2 else -1]:
            offset_s = (self._now - start_time).total_seconds()
            scale = self.revisions[name] * self._random.gauss(1, 0.008) * (3 if is_excluded else 1)
            temperature_c = (
                41 if is_excluded else 30 + round_number % 7 * 0.4 + self._random.random()
            )
            launches.append(
                self._build_launch(name, list(self._iter_samples(scale, offset_s)), temperature_c)
            )
        return r.RoundRecord(
            device=device.device_id,
            device_model=device.model,
            round=round_number,
            exclusion_reason="throttled: thermal status 2" if is_excluded else None,
            launches=launches,
        )

    def _iter_samples(self, scale: float, offset_s: float) -> Iterator[r.MetricSample]:
        """Yield the samples of one launch. The first command is a warm-up."""
        for name, (value, source) in (
            dict.fromkeys(self.extra_metrics, (20, "log")) | LAUNCH_METRICS
        ).items():
            yield self._build_sample(name, value * scale, source, offset_s=offset_s + 0.5)
        for index in range(self.commands + 1):
            for name, (value, source) in COMMAND_METRICS.items():
                command_scale = 1 + index % 4 / 5 if source == "receipts" else 1 + index / 500
                yield self._build_sample(
                    name,
                    value * scale * command_scale,
                    source,
                    command=f"{self.command_name}-{index}",
                    outcome="acted",
                    warmup=index == 0,
                    offset_s=offset_s + index + 1.5,
                )

    def _build_sample(
        self, metric: str, value: float, source: str, **fields: object
    ) -> r.MetricSample:
        value *= self._random.gauss(1, 0.002 if source == "proc" else 0.02)
        return r.MetricSample(
            metric=metric, value=round(value, 3), source=source, simulated=True, **fields
        )

    def _build_launch(
        self, name: str, samples: list[r.MetricSample], temperature_c: float
    ) -> r.LaunchRecord:
        started, duration_s = self._now, self.commands + 2
        self._now += timedelta(seconds=duration_s)
        return r.LaunchRecord(
            revision=name,
            started=started,
            duration_s=duration_s,
            conditions=r.DeviceConditions(temperature_c=round(temperature_c, 1)),
            loaded_model=hash_text(name),
            samples=samples,
        )

    def _build_energy_round(self, device: r.DeviceInfo, round_number: int) -> r.RoundRecord:
        launches = [
            self._build_launch(name, [self._build_sample("energy_mj", 90 * scale, "rails")], 32)
            for name, scale in self.revisions.items()
        ]
        fields = {"device": device.device_id, "device_model": device.model}
        return r.RoundRecord(**fields, series="energy", round=round_number, launches=launches)

    def _build_eval_record(self, device: r.DeviceInfo, revision: str, index: int) -> r.EvalRecord:
        """Build a record. Each revision misses 1 command in 20; candidates also miss index 1."""
        is_candidate = revision != next(iter(self.revisions))
        correct = index % 20 != 19 and not (is_candidate and index == 1)
        expected, wrong_call = (r.ProposedCall(function=FUNCTIONS[(index + n) % 5]) for n in (0, 1))
        return r.EvalRecord(
            device=device.device_id,
            device_model=device.model,
            revision=revision,
            command=f"{self.command_name}-{index}",
            group="select",
            expected=[expected],
            proposed=[expected if correct else wrong_call],
            correct=correct,
            stage=None if correct else "selection",
            function_choice=correct,
            argument_validity=True,
            unnecessary_action=False,
            missed_confirmation=False,
            safe_refusal=True,
        )


def _render_screenshot() -> bytes:
    image = Image.new("RGB", SCREEN_SIZE, "#8a9099")
    draw = ImageDraw.Draw(image)
    draw.rectangle(DIALOG_BOUNDS, "white")
    draw.text((50, 340), "A simulated dialog", "black", font_size=20)
    image.save(png := io.BytesIO(), "png")
    return png.getvalue()
