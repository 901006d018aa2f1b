"""Executes a shell script with the commands in the command table."""

import asyncio
import glob
import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace

from actionbench.virtual.commands import COMMANDS
from actionbench.virtual.device import VirtualDevice
from actionbench.virtual.invocation import CommandInvocation, ShellCommandError, StandardStreams
from actionbench.virtual.shell import syntax
from actionbench.virtual.shell.syntax import PipelineList, RedirectedCommand

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_SHELL_PATH = "/system/bin/sh"
_LOOP_DELAY_S = 0.001


@dataclass(eq=False)
class _ShellExitError(Exception):
    exit_code: int


@dataclass
class _ExpandedField:
    """One argument under expansion. `pattern` is its text as a glob, with quoted parts escaped."""

    text: str = ""
    pattern: str = ""
    is_retained: bool = False
    has_wildcard: bool = False

    def append_text(self, text: str, quoted: bool) -> None:
        self.text += text
        self.pattern += glob.escape(text) if quoted else text
        self.is_retained = self.is_retained or quoted or bool(text)
        self.has_wildcard |= not quoted and bool(re.search(r"[*?]|\[.+\]", text))


async def run_shell(device: VirtualDevice, script: str, pipes: StandardStreams) -> int:
    """Run `script`, or commands from stdin if it is empty, and return the exit code."""
    return await ShellInterpreter(device, {}, [_SHELL_PATH]).run_script(script or None, pipes)


@dataclass
class ShellInterpreter:
    """The state of one shell or subshell."""

    _device: VirtualDevice
    _variables: dict[str, str]
    _arguments: list[str]
    _exit_code: int = 0

    async def run_script(self, script: str | PipelineList | None, pipes: StandardStreams) -> int:
        try:
            if script is None:
                return await self._run_input(pipes)
            pipelines = syntax.parse_script(script) if isinstance(script, str) else script
            return await self._run_list(pipelines, pipes)
        except _ShellExitError as exit_error:
            return exit_error.exit_code
        except (syntax.ShellSyntaxError, RecursionError) as error:
            pipes.stderr(f"{_SHELL_PATH}: syntax error: {error}\n".encode())
            return 1

    def _create_subshell(self) -> ShellInterpreter:
        return replace(self, _variables=dict(self._variables))

    async def _run_input(self, pipes: StandardStreams) -> int:
        pending = ""
        while line := await pipes.stdin.readline():
            pending += line.decode(errors="replace")
            try:
                script = syntax.parse_script(pending)
            except syntax.IncompleteScriptError:
                continue
            pending = ""
            await self._run_list(script, pipes)
        return self._exit_code

    async def _run_list(self, script: PipelineList, pipes: StandardStreams) -> int:
        for pipeline in script:
            if pipeline.operator == ";" or (pipeline.operator == "&&") == (self._exit_code == 0):
                exit_code = await self._run_pipeline(pipeline.commands, pipes)
                self._exit_code = int(not exit_code) if pipeline.negated else exit_code
        return self._exit_code

    async def _run_pipeline(self, commands: list[RedirectedCommand], pipes: StandardStreams) -> int:
        if len(commands) == 1:
            return await self._run_command(commands[0], pipes)
        pipe = asyncio.StreamReader(limit=2**24)
        writer, reader = pipes._replace(stdout=pipe.feed_data), pipes._replace(stdin=pipe)
        producer = asyncio.create_task(self._create_subshell()._run_command(commands[0], writer))
        producer.add_done_callback(lambda _: pipe.feed_eof())
        try:
            await asyncio.sleep(0)
            return await self._create_subshell()._run_pipeline(commands[1:], reader)
        finally:
            producer.cancel()

    async def _run_command(self, command: RedirectedCommand, pipes: StandardStreams) -> int:
        with ExitStack() as stack:
            for operator, word in command.redirections:
                target = await self._expand_to_string(word, pipes)
                try:
                    pipes = self._apply_redirection(pipes, operator, target, stack)
                except OSError as error:
                    message = f"can't {'open' if '<' in operator else 'create'} {target}"
                    pipes.stderr(f"{_SHELL_PATH}: {message}: {error.strerror}\n".encode())
                    return 1
            return await self._run_form(command.form, pipes)

    def _apply_redirection(
        self, pipes: StandardStreams, operator: str, target: str, stack: ExitStack
    ) -> StandardStreams:
        if operator.endswith("<"):
            stdin = asyncio.StreamReader()
            stdin.feed_data(self._device.files.read(target))
            stdin.feed_eof()
            return pipes._replace(stdin=stdin)
        write: Callable[[bytes], object]
        if operator.endswith("&"):
            write = pipes.stderr if target == "2" else pipes.stdout
        elif target == "/dev/null":
            write = len
        else:
            mode = "ab" if operator.endswith(">>") else "wb"
            path = self._device.files.require_writable(target)
            write = stack.enter_context(path.open(mode, buffering=0)).write
        return pipes._replace(stderr=write) if operator[0] == "2" else pipes._replace(stdout=write)

    async def _run_form(self, form: syntax.CommandForm, pipes: StandardStreams) -> int:
        exit_code = 0
        match form:
            case syntax.SimpleCommand(words):
                exit_code = await self._run_simple_command(words, pipes)
            case syntax.GroupCommand(body, is_subshell):
                run = self._create_subshell().run_script if is_subshell else self._run_list
                exit_code = await run(body, pipes)
            case syntax.IfClause(condition, then, otherwise):
                branch = otherwise if await self._run_list(condition, pipes) else then
                exit_code = await self._run_list(branch, pipes) if branch else 0
            case syntax.ForLoop(name, values, body):
                for value in await self._expand_words(values, pipes):
                    self._variables[name] = value
                    exit_code = await self._run_list(body, pipes)
            case syntax.WhileLoop(condition, body):
                while await self._run_list(condition, pipes) == 0:
                    exit_code = await self._run_list(body, pipes)
                    await asyncio.sleep(_LOOP_DELAY_S)
        return exit_code

    async def _run_simple_command(self, words: list[syntax.Word], pipes: StandardStreams) -> int:
        assigned: dict[str, str] = {}
        while words and _is_assignment(words[0][0]):
            name, _, value = (await self._expand_to_string(words[0], pipes)).partition("=")
            assigned[name], words = value, words[1:]
        if argv := await self._expand_words(words, pipes):
            return await self._execute_argv(argv, self._variables | assigned, pipes)
        self._variables.update(assigned)
        return 0

    async def _expand_words(self, words: list[syntax.Word], pipes: StandardStreams) -> list[str]:
        fields = []
        for word in words:
            fields.append(_ExpandedField())
            for part in word:
                pieces = await self._resolve_part(pipes, part)
                if part.kind != "text" and not part.quoted:
                    pieces = re.split(r"[ \t\n]+", " ".join(pieces))
                for index, piece in enumerate(pieces):
                    if index:
                        fields.append(_ExpandedField())
                    fields[-1].append_text(piece, part.quoted)
        arguments = []
        for field in fields:
            paths = self._device.files.expand_glob(field.pattern) if field.has_wildcard else []
            arguments += paths or [field.text] * field.is_retained
        return arguments

    async def _expand_to_string(self, word: syntax.Word, pipes: StandardStreams) -> str:
        """Expand `word` without field splitting or globs, as in an assignment."""
        return "".join([" ".join(await self._resolve_part(pipes, part)) for part in word])

    async def _resolve_part(self, pipes: StandardStreams, part: syntax.WordPart) -> list[str]:
        """Return the values of `part`: exactly one, except for `$@`."""
        if part.kind == "text":
            return [part.value]
        if part.kind == "command":
            output, subshell = bytearray(), self._create_subshell()
            await subshell.run_script(part.value, pipes._replace(stdout=output.extend))
            return [output.decode(errors="replace").rstrip("\n")]
        params = self._arguments[1:]
        special = {"?": str(self._exit_code), "#": str(len(params)), "*": " ".join(params)}
        special["$"] = "2211"
        special |= {str(index): value for index, value in enumerate(self._arguments)}
        return params if part.value == "@" else [(self._variables | special).get(part.value, "")]

    async def _execute_argv(
        self, argv: list[str], environment: dict[str, str], pipes: StandardStreams
    ) -> int:
        name = argv[0].removeprefix("/system/bin/")
        match [name, *argv[1:]]:
            case ["exit", code, *_] if code.isdecimal():
                raise _ShellExitError(int(code))
            case ["exit", *_]:
                raise _ShellExitError(self._exit_code)
            case ["eval", *words]:
                return await self._run_list(syntax.parse_script(" ".join(words)), pipes)
            case ["exec", _, *_]:
                raise _ShellExitError(await self._execute_argv(argv[1:], environment, pipes))
            case ["toybox" | "nohup", _, *_]:
                return await self._execute_argv(argv[1:], environment, pipes)
            case ["export", *pairs]:
                self._variables.update(pair.partition("=")[::2] for pair in pairs if "=" in pair)
                return 0
            case ["sh"]:
                shell = ShellInterpreter(self._device, environment, ["sh"])
                return await shell.run_script(None, pipes)
            case ["sh", "-c", script, *arguments]:
                shell = ShellInterpreter(self._device, environment, arguments or ["sh"])
                return await shell.run_script(script, pipes)
        self._device.requests.add_request("shell", " ".join(argv))
        call = CommandInvocation(self._device, name, argv[1:], pipes, environment)
        return await _invoke_command(call)


def _is_assignment(start: syntax.WordPart) -> bool:
    return start.kind == "text" and not start.quoted and bool(_ASSIGNMENT.match(start.value))


def _raise_not_found(call: CommandInvocation) -> None:
    message = "inaccessible or not found" if call.api_level >= 29 else "not found"
    call.raise_unsupported(f"{_SHELL_PATH}: {call.name}: {message}", 127)


async def _invoke_command(call: CommandInvocation) -> int:
    try:
        output = await call.run_handler(COMMANDS.get(call.name, _raise_not_found)) or b""
    except ShellCommandError as failure:
        if failure.message:
            call.print_error(failure.message)
        return failure.exit_code
    except (ValueError, LookupError, OverflowError, re.error) as error:
        # Handlers do not validate arguments, so unpacking and conversion errors are caught here.
        call.print_error(f"{call.name}: bad arguments: {error}")
        return 1
    call.pipes.stdout(output if isinstance(output, bytes) else output.encode(errors="replace"))
    return 0
