"""Separates what a dialog asserts from its quotation of the command, and finds conflicts."""

from collections.abc import Iterable, Iterator, Sequence

import regex
from babel import Locale

from actionbench.matching.normalizing import compile_pattern, normalize_text
from actionbench.matching.payments import Mismatch
from actionbench.matching.values import iter_value_spans

_QUOTE = "[\"'«»‹›「」『』]"
_ECHO_LABEL = (
    r"\b(?:you (?:said|asked|typed|wrote)|heard|(?:your )?(?:command|request|prompt))\b:?\s*"
)
_LEADING_WORD = regex.compile(r"(?r)(\w+)\W{1,3}")


def remove_command_echoes(text: str, commands: Iterable[str], values: Sequence[object]) -> str:
    """Return `text` without the `commands` that it quotes, or labels as the user's words.

    A command that is part of one of `values`, such as a dictated message, is not an echo. Neither
    is an unmarked one, since "Pay Dana $25" is also how an app would ask.
    """
    normalized = own_text = normalize_text(text)
    value_texts = [normalize_text(str(value)).casefold() for value in values]
    for command in commands:
        command = normalize_text(command).strip(" \n.!?")
        words = command.casefold().split()
        is_present = words and all(word in normalized.casefold() for word in words)
        if is_present and not any(command.casefold() in value for value in value_texts):
            body = r"\s+".join(map(regex.escape, command.split())) + "[.!?]*"
            pattern = f"{_QUOTE} ?{body} ?{_QUOTE}|{_ECHO_LABEL}{body}"
            own_text = compile_pattern(pattern).sub("\n", own_text)
    return text if own_text == normalized else own_text


def iter_value_conflicts(
    text: str, value: str, alternatives: Iterable[str], allowed: Sequence[object], locale: Locale
) -> Iterator[Mismatch]:
    """Yield a mismatch for each of `alternatives`, other values of one argument, that `text` shows.

    It is conclusive if the same word introduces it and `value`, as in "to Omar" and "to Dana".
    An alternative inside one of the `allowed` values is part of that value.
    """
    text = normalize_text(text)
    allowed_spans = [span for item in allowed for span in iter_value_spans(text, item, locale)]

    def get_leading_words(starts: Iterable[int]) -> set[str]:
        return {m[1].casefold() for start in starts if (m := _LEADING_WORD.match(text, 0, start))}

    labels = get_leading_words(start for start, _ in iter_value_spans(text, value, locale))
    for other in alternatives:
        starts = [
            start
            for start, end in iter_value_spans(text, other, locale)
            if not any(start < last and first < end for first, last in allowed_spans)
        ]
        if starts:
            is_same_role = not labels.isdisjoint(get_leading_words(starts))
            yield Mismatch(f"it shows {other!r} as well as {value!r}", is_same_role)
