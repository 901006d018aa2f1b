"""Diagnoses a profile against its app. Every confirmation dialog is canceled."""

from collections.abc import Iterator
from functools import partial

from actionbench.assistant.assistant import Assistant
from actionbench.assistant.call_elicitation import elicit_call
from actionbench.assistant.hook import ScriptedOutput
from actionbench.checks.scenarios import reset_permission
from actionbench.config.placeholders import find_unset_secrets
from actionbench.config.profile import ProbeConfig
from actionbench.config.steps import ElementSelector
from actionbench.doctor.results import DiagnosticStep
from actionbench.doctor.screen import verify_text_input
from actionbench.errors import InputError, Unverified
from actionbench.measurement.collector import MetricValue, MetricValues, MissingValue
from actionbench.measurement.collectors import latency
from actionbench.measurement.workload import CommandWorkload
from actionbench.runner.inputs import RunInputs

_TODO_SELECTOR = ElementSelector(id="TODO")
_PROMPT_HINT = "permission checks are unverified; if the app shows a rationale, set `rationale`"
_HOOK_HINT = "the validate and dispatch checks are unverified"


class AppDiagnostics:
    """The steps that need a profile."""

    def __init__(self, assistant: Assistant, inputs: RunInputs) -> None:
        self._assistant, self._inputs, self._profile = assistant, inputs, inputs.profile

    def list_startup_steps(self) -> list[DiagnosticStep]:
        """Return the steps that must succeed before the runtime steps can run."""
        return [
            DiagnosticStep("selectors", self._diagnose_selectors, essential=True),
            DiagnosticStep("app", self._diagnose_build, essential=True),
            DiagnosticStep("secrets", self._diagnose_secrets, "a run stops if the app needs it"),
            DiagnosticStep("launch", self._diagnose_launch, essential=True),
        ]

    def iter_runtime_steps(self) -> Iterator[DiagnosticStep]:
        profile = self._profile
        probes = profile.probes | ({"history": profile.history} if profile.history else {})
        yield DiagnosticStep("typing", self._diagnose_typing, "check `chat.input`", essential=True)
        for name in reversed(profile.screens):
            action = partial(self._diagnose_screen, name)
            yield DiagnosticStep(f"screen {name}", action, f"check `screens.{name}`")
        for name, probe in probes.items():
            action = partial(self._diagnose_probe, probe)
            yield DiagnosticStep(f"probe {name}", action, "its effects cannot be observed")
        yield DiagnosticStep("reset", self._diagnose_reset, "check `reset`", essential=True)
        yield DiagnosticStep("command", self._diagnose_command, "check `chat`", essential=True)
        yield DiagnosticStep("confirmation", self._diagnose_confirmation, "check `dialog`")
        yield DiagnosticStep("permission prompt", self._diagnose_prompt, _PROMPT_HINT)
        yield DiagnosticStep("injection hook", self._diagnose_hook, _HOOK_HINT)
        yield DiagnosticStep("warm start", self._diagnose_warm_start, "no warm_start_ms metric")

    def _diagnose_selectors(self) -> str:
        """Reject the TODO selectors from `init`, which would otherwise cause a timeout."""
        if keys := [f"chat.{key}" for key, value in self._profile.chat if value == _TODO_SELECTOR]:
            raise InputError(f"fill in {', '.join(keys)}: `init --selectors` lists the choices")
        return "`chat` has no TODO selector"

    def _diagnose_build(self) -> str:
        self._assistant.lifecycle.install_revision(self._inputs.run_spec.revisions[0])
        state = self._assistant.lifecycle.build.state
        if state.uid is None:
            return f"{state.package} ({state.version_code}); further details require a shell"
        kind = "debuggable" if state.debuggable else "not debuggable"
        return f"{state.package} {state.version_name} ({state.version_code}), {kind}"

    def _diagnose_secrets(self) -> str:
        if unset := find_unset_secrets(self._profile):
            raise Unverified(f"the profile types {', '.join(unset)}: set it in the environment")
        return "none is missing from the environment"

    def _diagnose_launch(self) -> str:
        launch = self._assistant.lifecycle.launch_app()
        start = latency.compute_start_latency(launch, "COLD")
        values = {"cold_start_ms": start, "load_ms": latency.compute_load_latency(launch, [])}
        model = launch.load_event.fields.get("model") if launch.load_event else None
        identity = f"model {model}" if model else "the app reports no loaded model"
        return f"{_format_metrics(values)}; {identity}"

    def _diagnose_typing(self) -> str:
        ui = self._assistant.screen_cache.get_driver_for_input()
        return verify_text_input(ui, self._profile.chat.input, self._profile.app.package)

    def _diagnose_screen(self, name: str) -> str:
        self._assistant.navigator.open_screen(name)
        return "reached"

    def _diagnose_probe(self, probe: ProbeConfig) -> str:
        return f"{len(self._assistant.effects.read_probe(probe))} row(s)"

    def _diagnose_reset(self) -> str:
        self._assistant.navigator.reset_app()
        return f"{len(self._profile.reset)} step(s) ran"

    def _diagnose_command(self) -> str:
        workload = CommandWorkload(self._assistant, self._inputs.commands, self._inputs.policy)
        response = workload.send_command(workload.commands[0])
        values = latency.compute_turn_latency(response.turn)
        return f"{response.outcome}; {_format_metrics(values)}"

    def _diagnose_confirmation(self) -> str:
        risky = [function for function in self._profile.functions if function.risky]
        function = next((f for f in risky if f.examples and not f.permission), None)
        if function is None:
            raise Unverified("the profile has no risky function with an example to try")
        turn = elicit_call(self._assistant, function)
        line_count = len(turn.confirmation.text.splitlines())
        turn.dismiss()
        return f"read {line_count} line(s) of the dialog for {function.name}, and canceled it"

    def _diagnose_prompt(self) -> str:
        """Trigger a permission prompt, preferring a function that needs no confirmation."""
        if not (candidates := [f for f in self._profile.functions if f.permission]):
            return "no function needs a permission"
        function = next((f for f in candidates if not f.may_need_confirmation), candidates[0])
        name = reset_permission(self._assistant, function)
        turn = elicit_call(self._assistant, function)
        if turn.state == "rationale":
            turn.accept_rationale()
        prompts = list(turn.prompts)
        turn.dismiss()
        if not prompts:
            raise Unverified(f"{name} was reset, but {function.name} resulted in {turn.summary}")
        return f"{name} was reset, and {prompts[0].owner} requested it"

    def _diagnose_hook(self) -> str:
        reply = "Scripted by actionbench doctor."
        turn = self._assistant.say("Hello", inject=ScriptedOutput([reply]))
        turn.dismiss()
        if reply not in (turn.reply or ""):
            raise Unverified("the app acknowledged the hook, but did not show the scripted reply")
        return "the app showed the scripted reply"

    def _diagnose_warm_start(self) -> str:
        launch = self._assistant.lifecycle.launch_app(cold=False)
        if isinstance(value := latency.compute_start_latency(launch, "WARM"), MissingValue):
            raise Unverified(value.reason)
        return _format_metrics({"warm_start_ms": value})


def _format_metrics(values: MetricValues) -> str:
    return ", ".join(
        f"{metric} {value.value:,.1f} ({value.source})"
        if isinstance(value, MetricValue)
        else f"no {metric} ({value.reason})"
        for metric, value in values.items()
        if isinstance(value, MetricValue | MissingValue)
    )
