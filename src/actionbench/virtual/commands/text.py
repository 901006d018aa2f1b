"""toybox's text commands, and the shell builtins `echo` and `printf`."""

import asyncio
import re
from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import takewhile

from actionbench.virtual.invocation import CommandInvocation, Handler, ShellCommandError, join_lines

_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\"}
_BASIC_SYNTAX = {c: f"\\{c}" for c in "|+?(){}"} | {f"\\{c}": c for c in "|+?(){}"}
_CLASSES = {"[:space:]": r"\s", "[:digit:]": r"\d", "[:alpha:]": "A-Za-z", "[:alnum:]": "A-Za-z0-9"}


def _expand_escapes(text: str) -> str:
    return re.sub(r"\\([ntr\\])", lambda match: _ESCAPES[match[1]], text)


def run_echo(call: CommandInvocation) -> str:
    """Run mksh's `echo`, which interprets backslash escapes unless -E is passed."""
    flags = list(takewhile(re.compile("-[neE]+").fullmatch, call.args))
    letters, text = "".join(flags), " ".join(call.args[len(flags) :])
    verbatim = letters.rfind("E") > letters.rfind("e")
    return (text if verbatim else _expand_escapes(text)) + "\n" * ("n" not in letters)


def run_printf(call: CommandInvocation) -> str:
    template, *values = call.args
    pieces = re.split("(%[sd%])", _expand_escapes(template))
    output = ""
    while True:
        value_count = len(values)
        for piece in pieces:
            if piece in ("%s", "%d"):
                output += values.pop(0) if values else ""
            else:
                output += "%" if piece == "%%" else piece
        if len(values) in (0, value_count):
            return output


async def _iter_lines(call: CommandInvocation, path: str | None) -> AsyncIterator[str]:
    stream = call.pipes.stdin
    if path is not None:
        stream = asyncio.StreamReader(limit=2**24)
        try:
            stream.feed_data(call.device.files.read(path))
        except OSError as error:
            raise ShellCommandError(f"{call.name}: {path}: {error.strerror}", 2) from error
        stream.feed_eof()
    async for line in stream:
        yield line.decode(errors="replace").removesuffix("\n")


def _translate_regex(pattern: str, options: dict[str, str]) -> str:
    if "-F" in options:
        return re.escape(pattern)
    if "-E" not in options:
        # In a basic regular expression these characters are special only when escaped.
        pattern = re.sub(r"\\.|.", lambda match: _BASIC_SYNTAX.get(match[0], match[0]), pattern)
    for name, members in _CLASSES.items():
        pattern = pattern.replace(name, members)
    return pattern


async def run_grep(call: CommandInvocation) -> None:
    pairs, paths = call.parse_option_list("EFivcqohHe:m:A:")
    options = dict(pairs)
    patterns = [value for flag, value in pairs if flag == "-e"] or [paths.pop(0)]
    regex = "|".join(_translate_regex(pattern, options) for pattern in patterns)
    pattern = re.compile(regex, re.IGNORECASE * ("-i" in options))
    show_path = "-H" in options or (len(paths) > 1 and "-h" not in options)
    limit = 1 if "-q" in options else int(options.get("-m", -1))

    async def search_file(path: str | None) -> int:
        match_count, trailing, prefix = 0, 0, f"{path}:" * show_path
        async for line in _iter_lines(call, path):
            output = [line] if trailing > 0 else []
            trailing -= 1
            if match_count != limit and bool(pattern.search(line)) != ("-v" in options):
                match_count, trailing = match_count + 1, int(options.get("-A", 0))
                output = [m[0] for m in pattern.finditer(line)] if "-o" in options else [line]
            if not options.keys() & {"-c", "-q"}:
                call.print_lines(*(prefix + text for text in output))
            if match_count == limit and trailing <= 0:
                break
        if "-c" in options:
            call.print_lines(f"{prefix}{match_count}")
        return match_count

    match_counts = [await search_file(path) for path in paths] or [await search_file(None)]
    if not any(match_counts):
        raise ShellCommandError


def _parse_line_options(call: CommandInvocation) -> tuple[int, AsyncIterator[str]]:
    args = [re.sub(r"^-(\d+)$", r"-n\1", arg) for arg in call.args]
    options, paths = replace(call, args=args).parse_options("n:")
    return int(options.get("-n", 10)), _iter_lines(call, paths[0] if paths else None)


async def run_head(call: CommandInvocation) -> None:
    remaining, source = _parse_line_options(call)
    while remaining > 0 and (line := await anext(source, None)) is not None:
        call.print_lines(line)
        remaining -= 1


async def run_tail(call: CommandInvocation) -> str:
    line_count, source = _parse_line_options(call)
    all_lines = [line async for line in source]
    return join_lines(*all_lines[max(len(all_lines) - line_count, 0) :])


def run_date(call: CommandInvocation) -> str:
    _, operands = call.parse_options("u")
    now = datetime.fromtimestamp(call.device.clock.get_time_s(), UTC)
    if operands and not operands[0].startswith("+"):
        raise ShellCommandError("date: cannot set date: Operation not permitted")
    template = operands[0][1:] if operands else "%a %b %d %H:%M:%S %Z %Y"
    template = template.replace("%s", str(int(now.timestamp()))).replace("%N", "%f000")
    return join_lines(now.strftime(template))


def run_false(_: CommandInvocation) -> None:
    raise ShellCommandError


COMMANDS: dict[str, Handler] = {
    ":": lambda _: None,
    "date": run_date,
    "echo": run_echo,
    "false": run_false,
    "grep": run_grep,
    "head": run_head,
    "printf": run_printf,
    "tail": run_tail,
    "true": lambda _: None,
}
