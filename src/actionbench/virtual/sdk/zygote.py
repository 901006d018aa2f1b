"""Start app processes: import the modules in argv, then read launch configs from stdin.

The first argument is the directory of an app outside actionbench, or empty. On Linux the zygote
forks for each launch, as Android's does. Elsewhere fork is unsafe or unavailable, so it runs the
app itself and the next launch uses a new zygote.
"""

import contextlib
import gc
import importlib
import json
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

from actionbench.virtual.intents import AppIntent
from actionbench.virtual.sdk.app import VirtualApp
from actionbench.virtual.sdk.runtime import AppRuntime
from actionbench.virtual.sdk.windows import WindowManager


def main() -> None:
    directory, *modules = sys.argv[1:]
    if directory:
        sys.path.insert(0, directory)
    for module in modules:
        # The app gets the same error when it imports the module, and crashes then.
        with contextlib.suppress(Exception):
            importlib.import_module(module)
    gc.freeze()
    for line in sys.stdin.buffer:
        if _spawn_app():
            runtime = AppRuntime(json.loads(line))
            runtime.run_main_loop(partial(_create_app, runtime))


def _create_app(runtime: AppRuntime) -> Callable[..., Any]:
    """Construct the manifest's entry class, and return the handler of the device's requests."""
    module, _, name = runtime.config["entry"].rpartition(".")
    app_class = getattr(importlib.import_module(module), name)
    if not issubclass(app_class, VirtualApp):
        raise TypeError(f"Unable to instantiate application {app_class}")
    app = app_class(runtime)
    app.files_dir.mkdir(parents=True, exist_ok=True)
    app.external_files_dir.mkdir(parents=True, exist_ok=True)
    app.on_create()
    return partial(_dispatch_request, app, runtime.windows)


def _dispatch_request(app: VirtualApp, windows: WindowManager, op: str, *args: Any) -> Any:
    match op:
        case "ping":
            return None
        case "dispatch_input":
            return windows.dispatch_input(*args)
        case "collect_garbage":
            return gc.collect()
        case "on_query":
            return [dict(row) for row in app.on_query(*args)]
        case "on_broadcast":
            return (result := app.on_broadcast(AppIntent(**args[0]))) and asdict(result)
        case "on_start" | "on_new_intent":
            args = (AppIntent(**args[0]),)
        case "on_destroy":
            windows.clear_windows()
    return getattr(app, op)(*args)


def _spawn_app() -> bool:
    """Return True in the process that must run the app: on Linux, a forked child."""
    if sys.platform == "linux":
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        if os.fork():
            return False
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    return True


if __name__ == "__main__":
    main()
