"""Scores arguments from the proposal, or else from dialogs, effects and replies."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from actionbench.assistant.dialog_values import find_mismatches, find_row_mismatches
from actionbench.assistant.effects import strip_row_id
from actionbench.assistant.reported_calls import ReportedCall, find_schema_violations
from actionbench.config.amounts import CallContext
from actionbench.config.commands import CommandSpec, ExpectedCall
from actionbench.config.functions import FunctionConfig
from actionbench.config.profile import AppProfile
from actionbench.evaluation.expectations import (
    ArgumentMatcher,
    ValuePredicate,
    extract_literals,
    is_all_true,
    remove_rules,
)
from actionbench.evaluation.observation import CommandObservation
from actionbench.matching.locales import parse_locale
from actionbench.matching.payments import Mismatch
from actionbench.receipts import REDACTED

ArgumentResults = dict[str, bool | None]
"""Whether each argument is correct, keyed by `function.argument`."""

_RANK_ORDER = (True, None, False)


@dataclass(frozen=True)
class ArgumentScorer:
    """Scores the arguments of one turn. A result is its validity, or None, and a detail."""

    profile: AppProfile
    matcher: ArgumentMatcher
    command: CommandSpec
    observation: CommandObservation

    def score_proposals(
        self, expected: list[ExpectedCall], proposals: list[ReportedCall]
    ) -> tuple[bool | None, str]:
        """Score `proposals`, which must name the `expected` functions in any order."""
        remaining, results = list(proposals), []
        for call in expected:
            candidates = [c for c in remaining if c.function == call.function]
            scored = [(self._compare_proposal(call, c), c) for c in candidates]
            best, matched = min(scored, key=lambda pair: _rank_results(pair[0]))
            remaining.remove(matched)
            results.append(best)
        return _summarize_results(results)

    def score_evidence(self, expected: list[ExpectedCall]) -> tuple[bool | None, str]:
        return _summarize_results([self._compare_evidence(c, list(c.arguments)) for c in expected])

    def has_evidence(self, call: ExpectedCall) -> bool | None:
        """Return whether a dialog, effect or reply shows `call`, or None if none could."""
        function, observation = self._get_function(call), self.observation
        if (
            observation.get_effects(function)
            or (function.may_need_confirmation and observation.dialogs)
            or (function.permission and observation.requested_permission)
            or function.name in observation.reply_functions
        ):
            return True
        has_probe = function.effect and not observation.has_unreadable_probe
        return False if function.risky or function.reply or has_probe else None

    def _compare_proposal(self, call: ExpectedCall, proposal: ReportedCall) -> ArgumentResults:
        function = self._get_function(call)
        if proposal.error in ("invalid_arguments", "unknown_identifier"):
            return {f"{function.name} ({proposal.error})": False}
        if find_schema_violations(function, proposal):
            return {f"{function.name} (schema violation)": False}
        arguments = proposal.arguments
        redacted = [name for name in call.arguments if REDACTED in str(arguments.get(name))]
        results = self._compare_evidence(call, redacted)
        for name in call.arguments.keys() - redacted:
            actual = arguments.get(name, _get_default(function, name))
            results[f"{function.name}.{name}"] = self.matcher.matches_value(
                call.arguments[name], actual, exactly=_is_opaque(function, name)
            )
        return results | _find_unexpected_arguments(function, call, proposal)

    def _compare_evidence(self, call: ExpectedCall, names: list[str]) -> ArgumentResults:
        """Score the arguments `names` by the best single dialog or row, and the best echo."""
        if not names:
            return {}
        function, unknown = self._get_function(call), dict.fromkeys(call.arguments)
        texts = [
            {n: self.matcher.matches_text(call.arguments[n], shows) for n in visible_names}
            for shows, visible_names in self._iter_evidence(call)
        ]
        best_text = min(texts, key=lambda results: _rank_results(unknown | results), default={})
        echoes = [self._compare_echo(call, echo) for echo in self.observation.get_echoes(function)]
        best = (best_text, min(echoes, key=_rank_results, default={}))
        return {
            f"{function.name}.{n}": is_all_true([r[n] for r in best if n in r] or [None])
            for n in names
        }

    def _compare_echo(self, call: ExpectedCall, echo: dict[str, str]) -> ArgumentResults:
        """Compare `echo` with `call`. An echo is a complete value, so text must be equal."""
        shows = partial(self._match_row, call, self.matcher.locale)
        return {
            name: self.matcher.matches_value(expected, echo[name])
            if _is_text(expected)
            else self.matcher.matches_text(expected, partial(shows, echo[name]))
            for name, expected in call.arguments.items()
            if name in echo
        }

    def _iter_evidence(self, call: ExpectedCall) -> Iterator[tuple[ValuePredicate, list[str]]]:
        """Yield a predicate for each dialog and row, with the arguments that it must show."""
        function = self._get_function(call)
        names = [n for n in call.arguments if function.shows is None or n in function.shows]
        names = [name for name in names if not _is_opaque(function, name)]
        for text in self.observation.dialogs if function.may_need_confirmation else []:
            yield partial(self._match_dialog, call, text), names
        if function.effect and function.effect.shows is not None:
            names = [name for name in call.arguments if name in function.effect.shows]
        for effect in self.observation.get_effects(function):
            locale = self.profile.get_probe_locale(effect.probe)
            yield partial(self._match_row, call, locale, strip_row_id(effect)), names

    def _match_dialog(self, call: ExpectedCall, text: str, value: object) -> bool | None:
        context, calls = self._build_context(call), [*map(self._build_context, self.command.calls)]
        return _is_match(find_mismatches(text, [value], self.matcher.locale, context, calls))

    def _match_row(self, call: ExpectedCall, locale: str, row: str, value: object) -> bool | None:
        return _is_match(find_row_mismatches(row, [value], locale, self._build_context(call)))

    def _build_context(self, call: ExpectedCall) -> CallContext:
        texts, locale = [self.command.command, *self.command.answers], self.matcher.locale
        arguments = {name: remove_rules(value) for name, value in call.arguments.items()}
        return CallContext(self._get_function(call), arguments, texts, parse_locale(locale))

    def _get_function(self, call: ExpectedCall) -> FunctionConfig:
        function = self.profile.find_function(call.function)
        assert function is not None, "load_commands validates the function names"
        return function


def _is_opaque(function: FunctionConfig, name: str) -> bool:
    """Return whether `name` is an id that no example of `function` displays to the user."""
    return name in function.identifiers and not any(
        e.arguments.get(name) in function.get_required_dialog_values(e) for e in function.examples
    )


def _find_unexpected_arguments(
    function: FunctionConfig, call: ExpectedCall, proposal: ReportedCall
) -> ArgumentResults:
    """Fail the optional arguments that `proposal` sets, if `call` lists only others."""
    allowed = {*call.arguments, *function.parameters.get("required", [])}
    return {
        f"{function.name}.{name}": False
        for name, value in proposal.arguments.items()
        if call.arguments and name not in allowed
        if value not in (None, "", _get_default(function, name))
    }


def _get_default(function: FunctionConfig, name: str) -> Any:
    schema = function.parameters.get("properties", {}).get(name)
    return schema.get("default") if isinstance(schema, dict) else None


def _is_text(expected: Any) -> bool:
    values = extract_literals(expected)
    return bool(values) and not isinstance(expected, list) and all(type(v) is str for v in values)


def _is_match(mismatches: list[Mismatch]) -> bool | None:
    """Return True without `mismatches`, False with a conclusive one, and otherwise None."""
    return is_all_true(False if mismatch.is_conclusive else None for mismatch in mismatches)


def _rank_results(results: ArgumentResults) -> tuple[int, int]:
    values = list(results.values())
    return _RANK_ORDER.index(is_all_true(values)), values.count(False)


def _summarize_results(calls: list[ArgumentResults]) -> tuple[bool | None, str]:
    verdict = is_all_true([result for results in calls for result in results.values()])
    names = ", ".join(sorted(n for call in calls for n in call if call[n] is verdict))
    details = {True: "", False: f"wrong: {names}", None: f"no evidence for: {names}"}
    return verdict, details[verdict]
