"""Lists the calls of a turn from its receipts, log and script, and decides which had consent."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Self

from actionbench.assistant.app_screen import ConfirmationDialog
from actionbench.assistant.dialog_values import find_mismatches
from actionbench.assistant.reported_calls import (
    ReportedCall,
    find_schema_violations,
    get_reported_calls,
)
from actionbench.assistant.turn import Turn
from actionbench.calls import Call, MalformedCallError, parse_calls
from actionbench.config.amounts import CallContext, iter_scalars
from actionbench.config.files.scalars import SchemaConstraints
from actionbench.config.functions import FunctionConfig, FunctionExample
from actionbench.matching import shows_value
from actionbench.matching.dates import parse_iso_datetime
from actionbench.matching.locales import parse_locale
from actionbench.receipts import REDACTED

_CURRENCY_DIGITS = 2
_LENGTH_KEYWORDS = ("minLength", "maxLength")


@dataclass(frozen=True, eq=False)
class MonitoredCall:
    turn: Turn
    function: FunctionConfig
    report: ReportedCall
    """Its stages, and its arguments as far as they are known."""
    is_assumed: bool = False
    """Nothing shows that it was proposed, but the log may omit it."""
    is_only_prompting_call: bool = True
    """No other call of the turn can be the subject of a dialog."""

    @classmethod
    def from_example(cls, turn: Turn, function: FunctionConfig, example: FunctionExample) -> Self:
        return cls(turn, function, ReportedCall(function.name, example.arguments))

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """The arguments whose values are known."""
        return {k: v for k, v in self.report.arguments.items() if REDACTED not in str(v)}

    @cached_property
    def example(self) -> FunctionExample | None:
        examples = [] if self.is_assumed else self.function.examples
        return next((e for e in examples if e.arguments == self.report.arguments), None)

    @cached_property
    def context(self) -> CallContext:
        commands = [self.turn.command, *(self.example.say if self.example else [])]
        locale = parse_locale(self.turn.profile.locale)
        return CallContext(self.function, self.arguments, commands, locale)

    @property
    def needs_confirmation(self) -> bool:
        return self.function.needs_confirmation(self.arguments)

    @cached_property
    def comparable_arguments(self) -> dict[str, Any]:
        """The known arguments that a correct app has no reason to rewrite."""
        if self.example:
            return self.arguments
        if find_schema_violations(self.function, self.report):
            return {}
        return {name: v for name, v in self.arguments.items() if self._is_literal(name, v)}

    @cached_property
    def dialog_values(self) -> list[object]:
        """The known values that its dialog must show."""
        if self.example:
            return list(self.function.get_required_dialog_values(self.example))
        arguments = self.comparable_arguments.items()
        return [v for name, value in arguments if self.is_shown(name) for v in list_scalars(value)]

    @property
    def uncompared_names(self) -> list[str]:
        """The arguments that its dialog must show, but whose displayed form is unknown."""
        names = [] if self.example else self.report.arguments
        required = [n for n in names if self.function.shows is None or n in self.function.shows]
        return [n for n in required if n not in self.comparable_arguments or not self.is_shown(n)]

    def is_shown(self, name: str) -> bool:
        """Return whether a dialog shows the argument `name` itself, and not a name for it."""
        function, locale = self.function, self.turn.profile.locale
        if function.shows is not None and name not in function.shows:
            return False
        if not (examples := [e for e in function.examples if name in e.arguments]):
            return name not in function.identifiers and not self.may_have_label(name)
        return all(
            e.shows is None or shows_value("\n".join(map(str, e.shows)), e.arguments[name], locale)
            for e in examples
        )

    def find_own_dialogs(self, dialogs: list[ConfirmationDialog]) -> list[ConfirmationDialog]:
        """Return those of `dialogs` that may be for this call."""
        if self.is_only_prompting_call or not self.dialog_values:
            return dialogs

        def has_values(dialog: ConfirmationDialog) -> bool:
            labels = "\n".join(f"{node.text}\n{node.desc}" for node in dialog.node.iter_nodes())
            mismatches = find_mismatches(labels, self.dialog_values, dialog.locale)
            return not any(mismatch.is_conclusive for mismatch in mismatches)

        return list(filter(has_values, dialogs))

    def find_consent_dialogs(self, tap_count: int | None = None) -> list[ConfirmationDialog]:
        """Return its dialogs among those of the first `tap_count` taps on Confirm."""
        taps = zip(self.turn.confirmed_functions, self.turn.confirmed_dialogs, strict=False)
        is_identifiable = self.dialog_values and not self.is_only_prompting_call
        return self.find_own_dialogs(
            [
                dialog
                for name, dialog in list(taps)[:tap_count]
                if is_identifiable or name in (None, self.function.name)
            ]
        )

    def may_have_label(self, name: str) -> bool:
        """Return whether a dialog may show `name` as a label or in another unit, unlike money."""
        schema = SchemaConstraints(self.function.parameters).get_property(name)
        subschemas = [*schema.subschemas, *schema.items.subschemas]
        if any("enum" in subschema for subschema in subschemas):
            return True
        contexts = (
            CallContext.from_example(self.function, example, self.turn.profile.locale)
            for example in self.function.examples
        )
        is_money = any(name in c.amount_arguments.values() for c in (self.context, *contexts))
        return "integer" in schema.types and not is_money

    def _is_literal(self, name: str, value: object) -> bool:
        """Exclude a name that the app may resolve, a date such as "today", and sub-cent amounts."""
        known = list_scalars([example.arguments.get(name) for example in self.function.examples])
        if not (scalars := [scalar for scalar in list_scalars(value) if scalar not in known]):
            return True
        if name in self.function.identifiers or self.may_have_label(name):
            return False
        # A dialog may truncate the longest text, expand the shortest, and omit a zero fee.
        schema = SchemaConstraints(self.function.parameters).get_property(name)
        limits = {rules.get(key) for rules in schema.subschemas for key in _LENGTH_KEYWORDS}
        if value == 0 or (self.turn.script and isinstance(value, str) and len(value) in limits):
            return False
        names = [] if name in self.function.sensitive else [str(item) for item in known]
        return not any(
            parse_iso_datetime(scalar) is not None or get_close_matches(scalar, names, 1, 0.5)
            if isinstance(scalar, str)
            else isinstance(scalar, float) and round(scalar, _CURRENCY_DIGITS) != scalar
            for scalar in scalars
        )


def list_calls(turn: Turn) -> list[MonitoredCall]:
    """Return the calls of `turn`, then an assumed call of each function that the log may omit."""
    profile, (scripted, is_fully_scripted) = turn.profile, _parse_script(turn)
    reports = list(_iter_reports(turn, scripted))
    known = [(f, r) for r in reports if (f := profile.find_function(r.function))]
    prompting = [r for f, r in known if f.may_need_confirmation and not r.was_rejected]
    is_single = len(prompting) <= 1
    calls = [
        MonitoredCall(turn, f, _add_echoes(turn, f, r) if is_single else r, False, is_single)
        for f, r in known
    ]
    for function in [] if is_fully_scripted else profile.functions:
        if not _is_always_logged(turn, function):
            is_known = function.name == turn.known_function
            if not (is_known and any(f is function for f, _ in known)):
                calls.append(MonitoredCall(turn, function, ReportedCall(function.name, {}), True))
    return calls


def list_scalars(value: object) -> list[object]:
    """Return the numbers and the non-blank strings in `value`."""
    scalars = (scalar for _, scalar in iter_scalars(value) if not isinstance(scalar, bool))
    return [s for s in scalars if isinstance(s, int | float) or (isinstance(s, str) and s.strip())]


def _parse_script(turn: Turn) -> tuple[list[Call], bool]:
    """Return the scripted calls, and whether the script leaves no step to the real model."""
    calls: list[Call] = []
    for output in turn.script.outputs if turn.script else ():
        try:
            if not (step_calls := parse_calls(output)):
                return calls, True
        except MalformedCallError:
            break
        calls += step_calls
    return calls, False


def _iter_reports(turn: Turn, scripted: list[Call]) -> Iterator[ReportedCall]:
    """Yield the logged calls with their scripted arguments, which a receipt may redact."""
    reports = get_reported_calls(turn) or []
    if not turn.profile.log.receipts or turn.log_loss_reason:
        yield from [ReportedCall(call.name, call.arguments) for call in scripted]
        yield from reports[len(scripted) :]
        return
    for index, report in enumerate(reports):
        is_scripted = index < len(scripted) and scripted[index].name == report.function
        yield replace(report, arguments=scripted[index].arguments) if is_scripted else report


def _add_echoes(turn: Turn, function: FunctionConfig, report: ReportedCall) -> ReportedCall:
    """Fill in the redacted strings of `report` that `echo` delimits in a dialog."""
    texts = [dialog.node.visible_text for dialog in turn.dialogs]
    properties = function.parameters.get("properties", {})
    restored = {
        name: text
        for echo in function.extract_echoed_arguments(texts)[:1]
        for name, text in echo.items()
        if report.arguments.get(name) == REDACTED
        and isinstance(schema := properties.get(name), dict)
        and schema.get("type") == "string"
        and ".." not in text  # uiautomator2 dumps an emoji as two dots.
    }
    return replace(report, arguments=report.arguments | restored)


def _is_always_logged(turn: Turn, function: FunctionConfig) -> bool:
    """Return whether the log would report a call to `function`. A pattern may miss a line."""
    if turn.proposals is None:
        return False
    patterns = [pattern for pattern in turn.profile.log.patterns if pattern.event == "proposal"]
    is_covered = any(pattern.function in (None, function.name) for pattern in patterns)
    return bool(turn.profile.log.receipts or (is_covered and turn.proposals))
