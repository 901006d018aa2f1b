"""The subcommands that take the options of a run: `demo`, `run`, `replay` and `doctor`."""

from argparse import Namespace
from pathlib import Path
from typing import Literal

from actionbench.cli import CommandAdder, add_conftest_option, import_conftest_files
from actionbench.errors import ExitCode, InputError
from actionbench.runner import options

_REPLAY_EXCLUDED_OPTIONS = ("resume", "check", "function", "rounds", "waive", "shard")
_DOCTOR_OPTIONS = ("driver", "policy", "set", "test-device", "trusted-network")


def add_commands(add_command: CommandAdder) -> None:
    demo = add_command("demo", run_demo, "run the suites on the reference app and virtual devices")
    run = add_command("run", run_app, "run the suites on your app and devices")
    for parser, command_options in ((demo, options.DEMO_OPTIONS), (run, options.TARGET_OPTIONS)):
        add = parser.add_argument
        options.declare_options(add, [*command_options, *options.COMMON_OPTIONS])
        add("pytest_args", nargs="*", metavar="-- PYTEST_ARG", help="test paths and pytest options")
    demo.add_argument("--list-faults", action="store_true", help="print each fault and its check")

    parser = add_command("replay", replay_run, "run a stored run's commands on a new revision")
    parser.epilog = "Each omitted option defaults to its value in RUN."
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a run directory")
    add("--baseline", metavar="NAME", help="the revision of RUN to compare (default: the last)")
    replay_options = (o for o in options.ALL_OPTIONS if o.name not in _REPLAY_EXCLUDED_OPTIONS)
    options.declare_options(add, replay_options)

    parser = add_command("doctor", run_doctor, "test each probe and UI operation")
    add_conftest_option(parser)
    add = parser.add_argument
    doctor_options = (o for o in options.COMMON_OPTIONS if o.name in _DOCTOR_OPTIONS)
    options.declare_options(add, [*options.TARGET_OPTIONS, *doctor_options])
    save_help = "save the raw output, without identifiers (default: %(const)s)"
    add("--save", nargs="?", const="actionbench-doctor", type=Path, metavar="DIR", help=save_help)


def run_demo(args: Namespace) -> int:
    if not args.list_faults:
        return run_app(args, "demo")
    from actionbench.demo import list_faults

    for fault, check in list_faults().items():
        print(fault, check)
    return ExitCode.PASSED


def run_app(args: Namespace, command: Literal["run", "demo"] = "run") -> int:
    from actionbench.pytest_plugin.launch import run_suites
    from actionbench.runner.request import RunRequest

    request = RunRequest(command, options.get_provided_options(args), args.pytest_args)
    return run_suites(request).exit_code


def replay_run(args: Namespace) -> int:
    from actionbench.pytest_plugin.launch import run_suites
    from actionbench.runner import replay
    from actionbench.storage.reader import StoredRun

    previous_run, provided_options = StoredRun.load(args.run), options.get_provided_options(args)
    baseline = replay.select_baseline(previous_run, args.baseline)
    request = replay.build_replay_request(previous_run, baseline, provided_options)
    if name := options.find_unsupported_option(provided_options, request.command):
        raise InputError(f"--{name} is not valid for a run of `actionbench {request.command}`")
    result = run_suites(request)
    if result.run_directory is None:
        return result.exit_code
    diff = replay.compare_runs(previous_run, baseline, StoredRun.load(result.run_directory))
    print("", *diff.lines, sep="\n")
    # A score that these commands cannot produce makes the run inconclusive, but not the diff.
    is_run_decisive = result.exit_code in (ExitCode.FAILED, ExitCode.BAD_INPUT)
    return result.exit_code if is_run_decisive else diff.exit_code


def run_doctor(args: Namespace) -> int:
    from rich.console import Console

    from actionbench.doctor.diagnostics import DoctorSession
    from actionbench.runner.request import RunRequest

    import_conftest_files(args.conftest)
    request = RunRequest("run", options.get_provided_options(args))
    return DoctorSession(request, args.save, Console(highlight=False)).diagnose_devices()
