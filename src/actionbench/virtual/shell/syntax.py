"""Splits a script into tokens, and parses lists, pipelines, groups, `if`, `for` and `while`."""

import re
from collections import deque
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

_CLOSERS = (")", "}", "then", "elif", "else", "fi", "do", "done")


class ShellSyntaxError(Exception):
    """The script is invalid, or uses a feature that this shell does not implement."""


class IncompleteScriptError(ShellSyntaxError):
    """More input could complete the script."""


class WordPart(NamedTuple):
    kind: Literal["text", "variable", "command"]
    value: str
    quoted: bool


Word = tuple[WordPart, ...]
Token = Word | str
"""A `str` token is an operator."""

_BLANKS = re.compile(r"(?:[ \t]|\\\n)*(?:#[^\n]*)?")
_OPERATOR = re.compile(r"&&|\|\||[012]?(?:>>|>&|>|<)|[;&|()\n]")
_UNQUOTED = re.compile(r"""[^ \t\n;&|()<>'"\\$`]+""")
_IN_QUOTES = re.compile(r'[^"\\$`]+')
_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*|[0-9?#@*$])|\{(\w+|[?#@*$])\})", re.ASCII)


class _ShellLexer:
    def __init__(self, script: str) -> None:
        self._script, self._offset = script, 0

    def scan_tokens(self, nested: bool) -> list[Token]:
        """Scan to the end of the script or, if `nested`, past the `)` that closes a `$(`."""
        tokens: list[Token] = []
        while self._consume_match(_BLANKS) is not None and self._get_next():
            token = self._consume_match(_OPERATOR) or self._scan_word()
            if nested and token == ")" and tokens.count("(") == tokens.count(")"):
                return tokens
            tokens.append(token)
        if nested:
            raise IncompleteScriptError("unmatched '('")
        return tokens

    def _get_next(self, length: int = 1) -> str:
        return self._script[self._offset : self._offset + length]

    def _consume_match(self, pattern: re.Pattern[str]) -> str | None:
        if match := pattern.match(self._script, self._offset):
            self._offset = match.end()
            return match[0]
        return None

    def _scan_quoted(self, quote: str) -> str:
        start, end = self._offset + 1, self._script.find(quote, self._offset + 1)
        if end < 0:
            raise IncompleteScriptError("no closing quote")
        self._offset = end + 1
        return self._script[start:end]

    def _scan_word(self) -> Word:
        parts: list[WordPart] = []
        while self._get_next() and self._get_next() not in " \t\n;&|()<>":
            if text := self._consume_match(_UNQUOTED):
                parts.append(WordPart("text", text, False))
            elif self._get_next() == "'":
                parts.append(WordPart("text", self._scan_quoted("'"), True))
            elif self._get_next() == '"':
                parts += self._scan_double_quoted()
            else:
                parts.append(self._scan_special(quoted=False))
        return tuple(parts)

    def _scan_double_quoted(self) -> list[WordPart]:
        parts = []
        self._offset += 1
        while self._get_next() != '"':
            if not self._get_next():
                raise IncompleteScriptError("no closing quote")
            text = self._consume_match(_IN_QUOTES)
            parts.append(WordPart("text", text, True) if text else self._scan_special(quoted=True))
        self._offset += 1
        return parts or [WordPart("text", "", True)]

    def _scan_special(self, quoted: bool) -> WordPart:
        if self._get_next() == "\\":
            return self._scan_escape(quoted)
        if self._get_next() == "`":
            return WordPart("command", self._scan_quoted("`"), quoted)
        is_variable = _VARIABLE.match(self._script, self._offset)
        if self._get_next(3) == "$((" or (self._get_next(2) == "${" and not is_variable):
            raise ShellSyntaxError("the virtual shell has no arithmetic or parameter operators")
        if self._get_next(2) == "$(":
            self._offset = start = self._offset + 2
            self.scan_tokens(nested=True)
            return WordPart("command", self._script[start : self._offset - 1], quoted)
        if name := self._consume_match(_VARIABLE):
            return WordPart("variable", name[1:].strip("{}"), quoted)
        self._offset += 1
        return WordPart("text", "$", True)

    def _scan_escape(self, quoted: bool) -> WordPart:
        pair = self._get_next(2)
        self._offset += len(pair)
        if pair == "\\\n":
            return WordPart("text", "", quoted)
        is_literal = len(pair) == 1 or (quoted and pair[1] not in '$`"\\')
        return WordPart("text", pair if is_literal else pair[1], True)


@dataclass
class SimpleCommand:
    words: list[Word]


@dataclass
class GroupCommand:
    body: PipelineList
    is_subshell: bool


@dataclass
class IfClause:
    condition: PipelineList
    then: PipelineList
    otherwise: PipelineList


@dataclass
class ForLoop:
    name: str
    values: list[Word]
    body: PipelineList


@dataclass
class WhileLoop:
    condition: PipelineList
    body: PipelineList


CommandForm = SimpleCommand | GroupCommand | IfClause | ForLoop | WhileLoop


@dataclass
class RedirectedCommand:
    form: CommandForm
    redirections: list[tuple[str, Word]] = field(default_factory=list)


@dataclass
class CommandPipeline:
    commands: list[RedirectedCommand]
    operator: str = ";"
    """The preceding operator: `;`, `&&` or `||`."""
    negated: bool = False


PipelineList = list[CommandPipeline]


def parse_script(script: str) -> PipelineList:
    return _ShellParser(_ShellLexer(script).scan_tokens(nested=False)).parse_until("")


def _get_literal(token: Token) -> str | None:
    """Return the text of an operator or an unquoted word (a possible keyword), else None."""
    if isinstance(token, str):
        return token
    is_unquoted = len(token) == 1 and token[0].kind == "text" and not token[0].quoted
    return (token[0].value or None) if is_unquoted else None


class _ShellParser:
    """A recursive descent parser. The empty string stands for the end of the script."""

    def __init__(self, tokens: list[Token]) -> None:
        self._tokens = deque(tokens)

    def parse_list(self) -> PipelineList:
        pipelines: PipelineList = []
        self._skip_newlines()
        while self._get_lookahead() not in ("", *_CLOSERS):
            pipelines.append(self._parse_pipeline(";"))
            while operator := self._accept_token("&&", "||"):
                pipelines.append(self._parse_pipeline(operator))
            if not self._accept_token(";", "\n"):
                break
            self._skip_newlines()
        return pipelines

    def expect_token(self, expected: str) -> None:
        if self._get_lookahead() != expected:
            raise self._build_syntax_error()
        self._accept_token(expected)

    def _get_lookahead(self) -> str | None:
        return _get_literal(self._tokens[0]) if self._tokens else ""

    def _accept_token(self, *expected: str) -> str | None:
        is_match = self._tokens and self._get_lookahead() in expected
        return _get_literal(self._tokens.popleft()) if is_match else None

    def _build_syntax_error(self) -> ShellSyntaxError:
        if not self._tokens:
            return IncompleteScriptError("unexpected EOF")
        return ShellSyntaxError(f"'{self._get_lookahead() or 'word'}' unexpected")

    def _skip_newlines(self) -> None:
        while self._accept_token("\n"):
            pass

    def _is_at_word(self) -> bool:
        return bool(self._tokens) and not isinstance(self._tokens[0], str)

    def _parse_word(self) -> Word:
        if not self._tokens or isinstance(word := self._tokens[0], str):
            raise self._build_syntax_error()
        self._tokens.popleft()
        return word

    def parse_until(self, closer: str) -> PipelineList:
        body = self.parse_list()
        self.expect_token(closer)
        return body

    def _parse_pipeline(self, operator: str) -> CommandPipeline:
        self._skip_newlines()
        negated = bool(self._accept_token("!"))
        commands = [self._parse_command()]
        while self._accept_token("|"):
            self._skip_newlines()
            commands.append(self._parse_command())
        return CommandPipeline(commands, operator, negated)

    def _parse_command(self) -> RedirectedCommand:
        command = RedirectedCommand(self._parse_compound() or SimpleCommand([]))
        while True:
            operator = "" if self._is_at_word() else self._get_lookahead() or ""
            if self._is_at_word() and isinstance(command.form, SimpleCommand):
                command.form.words.append(self._parse_word())
            elif "<" in operator or ">" in operator:
                self._tokens.popleft()
                command.redirections.append((operator, self._parse_word()))
            elif command == RedirectedCommand(SimpleCommand([])):
                raise self._build_syntax_error()
            else:
                return command

    def _parse_compound(self) -> CommandForm | None:
        match self._accept_token("(", "{", "if", "for", "while"):
            case "(":
                return GroupCommand(self.parse_until(")"), is_subshell=True)
            case "{":
                return GroupCommand(self.parse_until("}"), is_subshell=False)
            case "if":
                return self._parse_if_clause()
            case "for":
                return self._parse_for_loop()
            case "while":
                return WhileLoop(self.parse_until("do"), self.parse_until("done"))
        return None

    def _parse_if_clause(self) -> IfClause:
        condition, then = self.parse_until("then"), self.parse_list()
        if self._accept_token("elif"):
            nested = RedirectedCommand(self._parse_if_clause())
            return IfClause(condition, then, [CommandPipeline([nested])])
        otherwise = self.parse_list() if self._accept_token("else") else []
        self.expect_token("fi")
        return IfClause(condition, then, otherwise)

    def _parse_for_loop(self) -> ForLoop:
        name, values = _get_literal(self._parse_word()) or "", []
        self.expect_token("in")
        while self._is_at_word():
            values.append(self._parse_word())
        self._accept_token(";")
        self._skip_newlines()
        self.expect_token("do")
        return ForLoop(name, values, self.parse_until("done"))
