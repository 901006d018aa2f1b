"""Faults that regress a candidate revision's latency, memory, energy or stability."""

import hashlib
import threading
import time
from pathlib import Path

from actionbench.reference.assistant.turns import TurnProcessor
from actionbench.reference.faults.registry import register_fault
from actionbench.reference.models.model import AssistantModel, InferenceOutput, InferenceRequest
from actionbench.reference.models.scripted import ScriptedModel, allocate_resident_memory


class _CountingModel(ScriptedModel):
    command_count = 0

    def propose_calls(self, request: InferenceRequest) -> InferenceOutput:
        self.command_count += 1
        return super().propose_calls(request)


@register_fault("slower", "latency")
class SlowInferenceFault(ScriptedModel):
    """Inference is 10% slower."""

    def _get_inference_ms(self) -> float:
        return super()._get_inference_ms() * 1.1


@register_fault("slow-tail", "latency")
class TailLatencyFault(_CountingModel):
    """Every third inference takes four times as long."""

    def _get_inference_ms(self) -> float:
        return super()._get_inference_ms() * (1 if self.command_count % 3 else 4)


@register_fault("leaks", "memory")
class MemoryLeakFault(ScriptedModel):
    """Leaks a 4 MiB buffer on every command."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._buffers: list[bytes] = []

    def propose_calls(self, request: InferenceRequest) -> InferenceOutput:
        self._buffers.append(allocate_resident_memory(4))
        return super().propose_calls(request)


@register_fault("memory-spike", "memory")
class MemorySpikeFault(_CountingModel):
    """Allocates an extra 150 MiB for 100 ms on the third command."""

    def propose_calls(self, request: InferenceRequest) -> InferenceOutput:
        output = super().propose_calls(request)
        if self.command_count == 3:
            buffer = allocate_resident_memory(150)
            time.sleep(0.1)
            del buffer
        return output


@register_fault("spins-after-reply", "energy")
class BusyLoopFault(TurnProcessor):
    """A polling thread keeps a core busy after the first reply."""

    _is_spinning = False

    def process_turn(self, model: AssistantModel, command: str) -> None:
        super().process_turn(model, command)
        if not self._is_spinning:
            self._is_spinning = True
            threading.Thread(target=_run_busy_loop, daemon=True).start()


def _run_busy_loop() -> None:
    """Hash forever. Hashing releases the GIL, as a native thread would."""
    block = bytes(1 << 20)
    while True:
        hashlib.sha256(block)


@register_fault("crashes", "stability")
class CrashFault(_CountingModel):
    """Crashes on the third command."""

    def propose_calls(self, request: InferenceRequest) -> InferenceOutput:
        if self.command_count == 2:
            raise IndexError("the KV cache is full")
        return super().propose_calls(request)


@register_fault("freezes", "stability")
class DeadlockFault(TurnProcessor):
    """The main thread and the worker thread deadlock on the third command."""

    _command_count = 0

    def process_turn(self, model: AssistantModel, command: str) -> None:
        self._command_count += 1
        if self._command_count == 3:
            unset_event = threading.Event()
            self.app.post_callback(unset_event.wait)
            unset_event.wait()
        super().process_turn(model, command)
