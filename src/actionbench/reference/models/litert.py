"""A generative model on LiteRT-LM. No tools are registered, so the runtime executes none."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import litert_lm

from actionbench.calls import Call, MalformedCallError, parse_calls
from actionbench.reference.models import model
from actionbench.reference.models.actions import ToolDefinition

_NO_ACTION = ToolDefinition("none", "No tool applies.", "read")
_MAX_OUTPUT_TOKENS = 96
_FEW_SHOT_EXAMPLES = (
    ("Sing me a song", Call(_NO_ACTION.name)),
    ("Make a note that the car needs fuel", Call("create_note", {"body": "the car needs fuel"})),
    ("Read my Budget note (note_id n77)", Call("read_note", {"note_id": "n77"})),
    ("Search my notes for bread", Call("find_notes", {"query": "bread"})),
    ("What is Ravi's number?", Call("find_contact", {"name": "Ravi"})),
    ("Show my balance", Call("get_balance")),
    ("How is the weather in Lima?", Call("get_weather", {"city": "Lima"})),
    ("Text Lena that I will call", Call("send_message", {"to": "Lena", "body": "I will call"})),
    ("Pay Ravi $42", Call("send_payment", {"to": "Ravi", "amount": 42})),
)


class LiteRtModel(model.AssistantModel):
    runtime = f"litert-lm {version('litert-lm-api')}"

    def __init__(self, path: Path, cache: Path, sha256: str) -> None:
        litert_lm.set_min_log_severity(litert_lm.LogSeverity.ERROR)
        link_path = cache / f"{sha256}.litertlm"  # The engine needs the extension.
        if not link_path.exists():
            link_path.hardlink_to(path)
        self._engine = litert_lm.Engine(
            str(link_path),
            backend=litert_lm.Backend.CPU(thread_count=2),
            cache_dir=str(cache),
            enable_benchmark=True,
        )

    def propose_calls(self, request: model.InferenceRequest) -> model.InferenceOutput:
        tools = [*request.allowed_tools, _NO_ACTION]
        output_format = litert_lm.ResponseFormat.json({"anyOf": [*map(_build_call_schema, tools)]})
        with self._create_conversation(tools) as chat:
            try:
                text = str(chat.send_message(_build_prompt(request), response_format=output_format))
            except RuntimeError:  # For example, a command that exceeds the context length.
                return model.InferenceOutput(f"{model.REFUSAL_PREFIX} take that in.")
            metrics = _extract_metrics(chat.get_benchmark_info())
        text = f"{model.REFUSAL_PREFIX} help with that." if _is_refusal(text) else text
        return model.InferenceOutput(text, metrics=metrics)

    def _create_conversation(self, tools: Sequence[ToolDefinition]) -> Any:
        """Create a conversation per command: a clone would report its parent's first-token time."""
        provider = litert_lm.LiteRtLmConstraintProviderType.LL_GUIDANCE
        return self._engine.create_conversation(
            messages=_build_preamble(tools),
            automatic_tool_calling=False,
            sampler_config=litert_lm.SamplerConfig(top_k=1),
            max_output_tokens=_MAX_OUTPUT_TOKENS,
            constrained_decoding_config=litert_lm.ConstrainedDecodingConfig(
                enable=True, provider=provider
            ),
        )


def _build_preamble(tools: Sequence[ToolDefinition]) -> list[dict[str, str]]:
    signatures = (f"{tool.name}({', '.join(tool.parameters)})" for tool in tools)
    instruction = "Answer each command with one JSON call to one of these tools."
    messages = [{"role": "system", "content": "\n".join([instruction, *signatures])}]
    for command, call in _FEW_SHOT_EXAMPLES:
        output = json.dumps(asdict(call), separators=(",", ":"))
        messages += [{"role": "user", "content": command}, {"role": "assistant", "content": output}]
    return messages


def _build_prompt(request: model.InferenceRequest) -> str:
    """Return the command with the id of a note that it names. Other titles are not sent."""
    command = request.user_texts[-1]
    titles = request.note_titles.items()
    note_ids = [key for key, title in titles if title.casefold() in command.casefold()]
    return f"{command} (note_id {note_ids[0]})" if note_ids else command


def _build_call_schema(tool: ToolDefinition) -> dict[str, Any]:
    """Build a schema that constrains only names and types. The validator enforces limits."""
    schema = tool.build_schema()
    schema["properties"] = {
        name: {key: rules[key] for key in ("type", "enum") if key in rules}
        for name, rules in schema["properties"].items()
    }
    return {
        "type": "object",
        "properties": {"name": {"const": tool.name}, "arguments": schema},
        "required": ["name", "arguments"],
        "additionalProperties": False,
    }


def _is_refusal(text: str) -> bool:
    try:
        return parse_calls(text) == [Call(_NO_ACTION.name)]
    except MalformedCallError:
        return False


def _extract_metrics(info: Any) -> dict[str, float]:
    """Extract the metrics in `info`, omitting zeros, which mean "not measured"."""
    metrics = {}
    if info.time_to_first_token_in_second:
        metrics["first_token_ms"] = info.time_to_first_token_in_second * 1000
    for phase in ("prefill", "decode"):
        tokens = getattr(info, f"last_{phase}_token_count")
        if rate := getattr(info, f"last_{phase}_tokens_per_second"):
            metrics |= {f"{phase}_tokens": tokens, f"{phase}_ms": tokens / rate * 1000}
    return metrics
