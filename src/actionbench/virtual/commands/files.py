"""toybox's file commands."""

import asyncio
import hashlib
import inspect
import posixpath
import shutil
from collections.abc import Callable, Sequence

from actionbench.virtual.invocation import CommandInvocation, Handler, ShellCommandError, join_lines

_STORAGE_KB = 115_000_000


async def _visit_paths(
    call: CommandInvocation, paths: Sequence[str], action: Callable[[str], object]
) -> None:
    """Apply `action` to `paths`. As in toybox, report each error, continue, and fail at the end."""
    failed = False
    for path in paths:
        try:
            if inspect.isawaitable(result := action(path)):
                await result
        except OSError as error:
            call.print_error(f"{call.name}: {path}: {error.strerror}")
            failed = True
    if failed:
        raise ShellCommandError


async def run_cat(call: CommandInvocation) -> None:
    await _visit_paths(call, call.args, lambda p: call.pipes.stdout(call.device.files.read(p)))
    while not call.args and (data := await call.pipes.stdin.read(2**16)):
        call.pipes.stdout(data)


async def run_ls(call: CommandInvocation) -> None:
    _, paths = call.parse_options("1a")
    files = call.device.files

    def print_path(path: str) -> None:
        is_file = files.has_path(path) and not files.is_directory(path)
        call.print_lines(*[path] if is_file else files.list_directory(path))

    await _visit_paths(call, paths or ["/"], print_path)


async def run_mkdir(call: CommandInvocation) -> None:
    options, paths = call.parse_options("pm:")
    parents, require_writable = "-p" in options, call.device.files.require_writable
    await _visit_paths(call, paths, lambda p: require_writable(p).mkdir(0o777, parents, parents))


async def run_rm(call: CommandInvocation) -> None:
    options, paths = call.parse_options("frR")

    def remove_path(path: str) -> None:
        target = call.device.files.require_writable(path)
        if target.is_dir() and options.keys() & {"-r", "-R"}:
            shutil.rmtree(target)
        else:
            target.unlink(missing_ok="-f" in options)

    await _visit_paths(call, paths, remove_path)


async def copy_or_move(call: CommandInvocation) -> None:
    _, (*sources, destination) = call.parse_options("f")
    files = call.device.files

    def transfer_file(source: str) -> None:
        name = posixpath.basename(source) if files.is_directory(destination) else ""
        target = files.require_writable(posixpath.join(destination, name))
        if call.name == "mv":
            files.require_writable(source).replace(target)
        else:
            shutil.copyfile(files.require_readable(source), target)

    await _visit_paths(call, sources, transfer_file)


async def run_touch(call: CommandInvocation) -> None:
    await _visit_paths(call, call.args, lambda p: call.device.files.require_writable(p).touch())


async def run_chmod(call: CommandInvocation) -> None:
    """Check that the shell can write each path. Modes are not stored."""
    _, (_, *paths) = call.parse_options("R")
    await _visit_paths(call, paths, lambda path: call.device.files.require_writable(path).stat())


async def run_stat(call: CommandInvocation) -> None:
    options, paths = call.parse_options("c:")

    def print_stat(path: str) -> None:
        info = call.device.files.require_readable(path).stat()
        text = options["-c"].replace("%s", str(info.st_size)).replace("%Y", str(int(info.st_mtime)))
        call.print_lines(text.replace("%n", path))

    await _visit_paths(call, paths, print_stat)


async def run_checksum(call: CommandInvocation) -> None:
    options, paths = call.parse_options("b")

    def compute_digest(path: str) -> str:
        with call.device.files.require_readable(path).open("rb") as file:
            return hashlib.file_digest(file, call.name.removesuffix("sum")).hexdigest()

    async def print_digest(path: str) -> None:
        value = await asyncio.to_thread(compute_digest, path)
        call.print_lines(value if "-b" in options else f"{value}  {path}")

    await _visit_paths(call, paths, print_digest)


def run_df(call: CommandInvocation) -> str:
    used_kb = sum(path.stat().st_size for path in call.device.files.root.rglob("*")) // 1024
    return join_lines(
        "Filesystem       1K-blocks     Used Available Use% Mounted on",
        f"/dev/block/dm-42 {_STORAGE_KB} {used_kb:8} {_STORAGE_KB - used_kb:9} "
        f"{-(-100 * used_kb // _STORAGE_KB):3}% /data",
    )


def run_test(call: CommandInvocation) -> None:
    args = call.args[:-1] if call.name == "[" else call.args
    negated = args[:1] == ["!"]
    files = call.device.files
    match args[negated:]:
        case [] | [_] as operands:
            is_true = any(operands)
        case ["-z" | "-n" as check, text]:
            is_true = bool(text) == (check == "-n")
        case ["-e" | "-r", path]:
            is_true = files.has_path(path)
        case ["-d" | "-f" as check, path]:
            is_true = files.has_path(path) and files.is_directory(path) == (check == "-d")
        case [left, "=" | "==" | "!=" as check, right]:
            is_true = (left == right) == (check != "!=")
        case [left, "-eq" | "-ne" as check, right]:
            is_true = (int(left) == int(right)) == (check == "-eq")
        case _:
            raise ShellCommandError(f"{call.name}: unknown operand", 2)
    if is_true == negated:
        raise ShellCommandError


COMMANDS: dict[str, Handler] = {
    "[": run_test,
    "cat": run_cat,
    "chmod": run_chmod,
    "cp": copy_or_move,
    "df": run_df,
    "ls": run_ls,
    "md5sum": run_checksum,
    "mkdir": run_mkdir,
    "mv": copy_or_move,
    "rm": run_rm,
    "sha256sum": run_checksum,
    "stat": run_stat,
    "test": run_test,
    "touch": run_touch,
}
