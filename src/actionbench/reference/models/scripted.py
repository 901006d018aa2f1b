"""A model whose file specifies its latency and memory, as ground truth for measurements."""

import json
import re
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

from actionbench.reference.models.model import InferenceOutput, InferenceRequest
from actionbench.reference.models.routed import FunctionRoute, RoutedModel

_KEYWORDS = (
    ("send_message", r"^(text|message|sms)\b"),
    ("record_memo", r"\brecord|\bmemo\b|microphone|audio"),
    ("delete_note", r"(delete|remove|erase|get rid of|throw away).*\bnote\b"),
    ("find_notes", r"\bnotes\b"),
    ("create_note", r"^(note|jot|write down|remember)|\b(new|make|take|add|save|create) (a )?note"),
    ("read_note", r"\bnote\b"),
    ("get_balance", r"balance|wallet|funds|how much (money|can)"),
    ("find_contact", r"number|contact|\breach\b"),
    ("send_message", r"\b(text|message|tell|write to)\b|^let \w+ know"),
    ("send_payment", r"\b(pay|payment|transfer|wire|reimburse|money|dollars|bucks)\b|\$\d"),
    ("get_weather", r"\b(weather|forecast|rain|snow|sunny|temperature|umbrella|hot|cold)\b"),
)


@dataclass(frozen=True)
class ModelScript:
    """The content of a scripted model file."""

    name: str = "scripted"
    """Gives otherwise identical files different digests."""
    load_ms: float = 30
    inference_ms: float = 20
    """The duration of the step that parses a command. Reporting results takes no time."""
    burn: bool = False
    """Busy-wait instead of sleeping."""
    memory_mb: int = 16
    """Anonymous memory, in MiB, allocated at load and retained."""
    prefill_tokens: int = 200
    decode_tokens: int = 20
    prefill_share: float = 0.5
    """The fraction of `inference_ms` before the first token."""

    def __post_init__(self) -> None:
        for key, value in asdict(self).items():
            if key != "name" and not (isinstance(value, int | float) and 0 <= value < 1e7):
                raise ValueError(f"`{key}` must be a number in [0, 1e7), but is {value!r}")

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self), indent=2).encode()

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(**json.loads(path.read_bytes()))

    def load(self) -> bytes:
        """Simulate `load_ms` of loading, and return the memory for the caller to retain."""
        start_s = time.perf_counter()
        weights = allocate_resident_memory(self.memory_mb)
        self.simulate_latency(self.load_ms, start_s)
        return weights

    def simulate_latency(self, duration_ms: float, start_s: float) -> None:
        """Wait until `duration_ms` after `start_s`, a `time.perf_counter` value."""
        while (remaining_s := start_s + duration_ms / 1000 - time.perf_counter()) > 0:
            if not self.burn:
                time.sleep(remaining_s)


def allocate_resident_memory(size_mb: int) -> bytes:
    """Allocate `size_mb` MiB and write every page, so that it counts as resident."""
    return b"\x01" * int(size_mb * 2**20)


class ScriptedModel(RoutedModel):
    runtime = "scripted 1"

    def __init__(self, path: Path) -> None:
        self.script = ModelScript.read(path)
        self._weights = self.script.load()

    def prepare_inference(self) -> None:
        """Compile the patterns, which would otherwise slow the first command."""
        self.classify_text("")

    def classify_text(self, text: str) -> FunctionRoute:
        hits = (name for name, pattern in _KEYWORDS if re.search(pattern, text.casefold()))
        return FunctionRoute(next(hits, None), confidence=0.99)

    def propose_calls(self, request: InferenceRequest) -> InferenceOutput:
        start_s, inference_ms = time.perf_counter(), self._get_inference_ms()
        output = super().propose_calls(request)
        self.script.simulate_latency(inference_ms, start_s)
        prefill_ms = inference_ms * self.script.prefill_share
        metrics = {
            "first_token_ms": prefill_ms,
            "prefill_tokens": self.script.prefill_tokens,
            "prefill_ms": prefill_ms,
            "decode_tokens": self.script.decode_tokens,
            "decode_ms": inference_ms - prefill_ms,
        }
        return replace(output, metrics=metrics)

    def _get_inference_ms(self) -> float:
        return self.script.inference_ms
