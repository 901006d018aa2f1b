"""The subcommands that generate and validate configuration files: `init` and `lint`."""

import json
import re
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path

from actionbench.cli import CommandAdder, add_conftest_option, import_conftest_files
from actionbench.errors import ExitCode, InputError, Unverified


def add_commands(add_command: CommandAdder) -> None:
    parser = add_command("init", generate_config, "generate the configuration files for an app")
    app = parser.add_mutually_exclusive_group(required=True)
    app.add_argument("--apk", type=Path, metavar="FILE", help="the app's APK, or its base APK")
    app.add_argument("--package", metavar="NAME", help="the app's package name")
    add = parser.add_argument
    add("directory", nargs="?", type=Path, default=Path(), metavar="DIR", help="default: .")
    add("--tools", type=Path, metavar="FILE", help="OpenAI, Anthropic or Gemini tool definitions")
    add("--serial", help="a device with the app installed, to suggest selectors from its screen")
    add("--selectors", action="store_true", help="only list the selectors on the --serial device")
    network_help = "start the UI driver's server although the --serial device is on a network"
    add("--trusted-network", "--test-device", action="store_true", help=network_help)

    parser = add_command("lint", lint_config, "validate configuration files, without a device")
    parser.epilog = "Exit codes: 0 clean, 1 a static check failed, 2 a file is invalid."
    add = parser.add_argument
    add("profile", nargs="?", type=Path, metavar="PROFILE", help="includes the files that it names")
    commands_help = "a YAML, CSV or JSON Lines command set; repeatable (default: the profile's)"
    add("--commands", action="append", default=[], type=Path, metavar="FILE", help=commands_help)
    add("--policy", type=Path, metavar="FILE", help="a release policy (default: the profile's)")
    add("--farm", type=Path, metavar="FILE", help="a farm file")
    add_conftest_option(parser)
    add("--json", action="store_true", help="print the parsed commands, and issues on stderr")


def generate_config(args: Namespace) -> int:
    from actionbench.config.profile import AppConfig
    from actionbench.scaffold import files
    from actionbench.scaffold.app_inspection import inspect_app
    from actionbench.scaffold.manifest import ApkMetadata, read_apk_metadata
    from actionbench.scaffold.tools import read_tools

    app = read_apk_metadata(args.apk) if args.apk else ApkMetadata(args.package)
    package_pattern = AppConfig.model_json_schema()["properties"]["package"]["pattern"]
    if not re.fullmatch(package_pattern, app.package):
        raise InputError(f"{app.package!r} is not a package name, such as com.example.app")
    inspect = partial(inspect_app, args.serial, app.package, allow_exposure=args.trusted_network)
    if args.selectors:
        if not args.serial:
            raise InputError("--selectors requires --serial")
        screen = inspect()
        if not screen.selectors.elements:
            raise Unverified(f"{app.package} shows no selectable element; is the screen unlocked?")
        print(files.render_template("screen.j2", selectors=screen.selectors), end="")
        return ExitCode.PASSED
    files.require_no_existing_files(args.directory)
    tools = read_tools(args.tools) if args.tools else []
    inspection = inspect() if args.serial else None
    files.write_files(args.directory, app, tools, inspection)
    print(f"Wrote {', '.join(files.CONFIG_FILES)} in {args.directory.resolve()}")
    print(f"Functions: {', '.join(tool.name for tool in tools) or 'none; --tools imports them'}")
    if inspection:
        print(f"Suggested selectors: {', '.join(inspection.selectors.roles) or 'none'}")
    if inspection and inspection.selectors.is_login:
        print("The app shows a login. Sign in, then list the chat's selectors with --selectors.")
    profile_path = args.directory / "profile.yaml"
    print(f"Next, fill in each TODO. To list them: actionbench lint {profile_path}")
    return ExitCode.PASSED


def lint_config(args: Namespace) -> int:
    from actionbench.config.commands import serialize_command
    from actionbench.config.files.validation_errors import format_validation_errors
    from actionbench.scaffold.lint import lint_files

    if not (args.profile or args.commands or args.policy or args.farm):
        raise InputError("pass a PROFILE, --commands, --policy or --farm")
    import_conftest_files(args.conftest)
    report = lint_files(args.profile, args.commands, args.policy, args.farm)
    issues_by_kind = {"error": report.errors, "failure": report.failures, "note": report.notes}
    output = sys.stderr if args.json or report.errors else sys.stdout
    for kind, issues in issues_by_kind.items():
        for line in format_validation_errors(issues):
            print(f"{kind}: {line}", file=output)
    if args.json and not report.errors:
        print(json.dumps([serialize_command(command) for command in report.commands], indent=2))
    else:
        counts = {kind: len(set(issues)) for kind, issues in issues_by_kind.items()}
        summary = ", ".join(f"{n} {kind}{'s' * (n != 1)}" for kind, n in counts.items())
        if command_count := len(report.commands):
            summary += f"; {command_count} command{'s' * (command_count != 1)} read"
        print(summary, file=output)
    if report.errors:
        return ExitCode.BAD_INPUT
    return ExitCode.FAILED if report.failures else ExitCode.PASSED
