"""The subcommands that read stored runs, from `compare` to `prune`."""

import sys
import time
from argparse import Namespace
from datetime import UTC, datetime
from pathlib import Path

import actionbench
from actionbench.cli import CommandAdder
from actionbench.errors import ExitCode, InputError

_DAY_S = 24 * 60 * 60


def add_commands(add_command: CommandAdder) -> None:
    add = add_command("compare", compare_revisions, "compare revisions' samples").add_argument
    add("sources", nargs="+", type=Path, metavar="SOURCE", help="a run directory or a samples CSV")
    add("--baseline", metavar="NAME", help="default: the first revision")
    add("--candidate", metavar="NAME", help="default: every other revision")
    policy_help = "default: the first run's; with only CSV sources, every metric is gated"
    add("--policy", type=Path, metavar="FILE", help=policy_help)
    for option in ("--lower-is-better", "--higher-is-better"):
        add(option, action="append", default=[], metavar="METRIC", help="for a custom metric")
    add("--json", action="store_true", help="print the result as JSON")

    add = add_command("report", write_page, "write a run's report, or a history page").add_argument
    add("directory", type=Path, metavar="DIR", help="a run directory, or a directory of runs")
    add("--merge", action="store_true", help="evaluate the runs as one job; exit with its verdict")
    chart_help = "a device model to chart; repeatable (default: the four with the worst results)"
    add("--chart", action="append", default=[], metavar="MODEL", help=chart_help)

    add = add_command("signoff", decide_release, "write a release decision").add_argument
    runs_help = "a run directory or all shards of one build, then any runs of a companion build"
    add("runs", nargs="+", type=Path, metavar="RUN", help=runs_help)
    add("--candidate", metavar="NAME", help="default: the last revision")
    add("--policy", type=Path, metavar="FILE", help="default: the policy stored in the runs")
    add("--json", action="store_true", help="print the result as JSON")
    add("--out", type=Path, metavar="DIR", help="the output directory (default: the first RUN)")

    add = add_command("verify", verify_run, "verify a run's checksums").add_argument
    add("run", type=Path, metavar="RUN", help="a run directory")

    add = add_command("export", export_run, "print a run's samples as CSV").add_argument
    add("run", type=Path, metavar="RUN", help="a run directory")
    add("--trace", action="store_true", help="print the timeline as a Perfetto trace instead")

    add = add_command("prune", prune_runs, "delete the evidence files of old runs").add_argument
    add("directory", type=Path, metavar="DIR", help="a run directory, or a directory of runs")
    add("--older-than", type=int, default=90, metavar="DAYS", help="the minimum age (default: 90)")
    add("--dry-run", action="store_true", help="only list what would be deleted")


def compare_revisions(args: Namespace) -> int:
    from actionbench.report.terminal import format_comparison_report

    names = ("baseline", "candidate", "policy", "lower_is_better", "higher_is_better")
    report = actionbench.compare_revisions(*args.sources, **{n: getattr(args, n) for n in names})
    print(report.to_json() if args.json else format_comparison_report(report))
    return report.exit_code


def write_page(args: Namespace) -> int:
    from rich.console import Console

    from actionbench.report import write_merged_report, write_report
    from actionbench.report.formatting import format_count
    from actionbench.report.history import HISTORY_FILE, write_history
    from actionbench.report.report_context import REPORT_FILE
    from actionbench.report.terminal import print_summary
    from actionbench.storage.run_directory import is_run_directory

    directory: Path = args.directory
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory")
    if not is_run_directory(directory) and not args.merge:
        if args.chart:
            raise InputError("--chart is only valid for a run's report: history charts every model")
        history = write_history(directory)
        _print_skipped_runs(history.load_errors)
        print(f"History of {format_count(len(history.runs), 'run')}: {directory / HISTORY_FILE}")
        return ExitCode.PASSED
    verdict = (write_merged_report if args.merge else write_report)(directory, args.chart)
    print_summary(verdict, Console())
    print(f"Report: {directory / REPORT_FILE}")
    return verdict.exit_code if args.merge else ExitCode.PASSED


def decide_release(args: Namespace) -> int:
    from actionbench.analysis.signoff.decision import compute_release_decision
    from actionbench.config.loading import load_yaml
    from actionbench.config.policy import ReleasePolicy
    from actionbench.report.report_writer import write_signoff
    from actionbench.report.terminal import format_release_decision

    policy = load_yaml(args.policy, ReleasePolicy) if args.policy else None
    runs = [actionbench.load(directory).stored_run for directory in args.runs]
    release = compute_release_decision(runs, policy, args.candidate)
    directory: Path = args.out or args.runs[0]
    try:
        page = write_signoff(release, directory)
    except OSError as error:
        raise InputError(f"cannot write to {directory}: {error.strerror}; pass --out DIR") from None
    print(release.to_json() if args.json else f"{format_release_decision(release)}\nPage: {page}")
    return release.exit_code


def verify_run(args: Namespace) -> int:
    from actionbench.storage import integrity, run_directory

    if not run_directory.is_run_directory(args.run):
        raise run_directory.build_missing_run_error(args.run)
    if error_messages := integrity.verify_checksums(args.run):
        print(f"{args.run} failed checksum verification:", *error_messages, sep="\n  ")
        return ExitCode.FAILED
    digest = integrity.compute_sha256(args.run / run_directory.CHECKSUM_FILE)
    print(f"{args.run} matches its checksums. SHA-256 of seal.json: {digest}")
    if pruned_digests := integrity.read_pruned_digests(args.run):
        print(f"Pruned evidence files: {len(pruned_digests)}")
    return ExitCode.PASSED


def export_run(args: Namespace) -> int:
    from actionbench.analysis.compare.report_builder import find_run_problems
    from actionbench.report.export import write_samples, write_trace

    run = actionbench.load(args.run)
    for message in find_run_problems(run.stored_run):
        print(f"actionbench: warning: {message}", file=sys.stderr)
    # Use UTF-8 without newline translation, regardless of the console's settings.
    sys.stdout.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
    if args.trace:
        write_trace(args.run, sys.stdout)
    else:
        write_samples(run.samples, sys.stdout)
    return ExitCode.PASSED


def prune_runs(args: Namespace) -> int:
    from actionbench.storage.integrity import prune_evidence

    if args.older_than < 0:
        raise InputError(f"--older-than must not be negative, but is {args.older_than}")
    store, total_bytes = actionbench.DirectoryStore(args.directory), 0
    if not store.list_directories():
        raise InputError(f"{args.directory} contains no run directory")
    cutoff = datetime.fromtimestamp(max(0, time.time() - args.older_than * _DAY_S), UTC)
    for info in store.find_runs(actionbench.RunQuery(started_before=cutoff)):
        directory = store.get_run_directory(info.id)
        try:
            if sizes_bytes := prune_evidence(directory, dry_run=args.dry_run):
                print(f"{directory}: {len(sizes_bytes)} evidence files")
                total_bytes += sum(sizes_bytes)
        except InputError as error:
            store.load_errors[directory] = str(error)
    _print_skipped_runs(store.load_errors)
    print(f"{'Would free' if args.dry_run else 'Freed'} {total_bytes / 1e6:.1f} MB.")
    return ExitCode.PASSED if args.dry_run else _rebuild_reports(store.list_directories())


def _print_skipped_runs(load_errors: dict[Path, str]) -> None:
    from actionbench.report.formatting import escape_control_characters

    for message in load_errors.values():
        print(f"actionbench: skipped: {escape_control_characters(message)}", file=sys.stderr)


def _rebuild_reports(run_directories: list[Path]) -> ExitCode:
    """Rebuild each report that links to pruned evidence, including a merged one in the parent."""
    from actionbench.report.report_writer import repair_evidence_links
    from actionbench.storage.run_directory import TOMBSTONE_FILE

    pruned_runs = [path.resolve() for path in run_directories if (path / TOMBSTONE_FILE).is_file()]
    exit_code = ExitCode.PASSED
    for path in dict.fromkeys([*pruned_runs, *(path.parent for path in pruned_runs)]):
        try:
            repair_evidence_links(path)
        except InputError as error:
            print(f"actionbench: cannot rebuild the report in {path}: {error}", file=sys.stderr)
            exit_code = ExitCode.BAD_INPUT
    return exit_code
