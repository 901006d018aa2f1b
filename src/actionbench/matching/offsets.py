"""Text substitutions that keep the mapping back to the offsets of the original text."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter

import regex

Span = tuple[int, int]
"""The start and end offsets of a slice."""


@dataclass(frozen=True)
class MappedText:
    text: str
    parent: MappedText | None = None
    edits: Sequence[tuple[int, int, int, int]] = ()
    """For each substitution, its span in `text` followed by its span in `parent.text`."""

    def substitute(
        self, pattern: regex.Pattern[str], replacement: str | Callable[[str], str]
    ) -> MappedText:
        """Replace each match of `pattern`. A callable `replacement` receives the matched text."""
        edits: list[tuple[int, int, int, int]] = []
        shift = 0

        def replace_match(match: regex.Match[str]) -> str:
            nonlocal shift
            new_text = replacement if isinstance(replacement, str) else replacement(match[0])
            if new_text != match[0]:
                start = match.start() + shift
                edits.append((start, start + len(new_text), *match.span()))
                shift += len(new_text) - len(match[0])
            return new_text

        text = pattern.sub(replace_match, self.text)
        return MappedText(text, self, edits) if edits else self

    def get_original_span(self, span: Span) -> Span:
        """Return the span of the original text from which `span` of `text` was derived."""
        if self.parent is None:
            return span
        start, end = span
        if index := bisect_right(self.edits, start, key=itemgetter(0)):
            _, edit_end, parent_start, parent_end = self.edits[index - 1]
            start = parent_start if start < edit_end else parent_end + start - edit_end
        if index := bisect_left(self.edits, end, key=itemgetter(0)):
            _, edit_end, _, parent_end = self.edits[index - 1]
            end = parent_end + max(end - edit_end, 0)
        return self.parent.get_original_span((start, end))


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Return `spans` in order, with overlapping spans merged."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged
