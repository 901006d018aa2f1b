"""Run all benchmarks, or the named ones, and merge their results into one JSON file."""

import argparse
import importlib
import json
import os
import platform
import time
from pathlib import Path

BENCHMARKS = (
    "peers",
    "evaluation",
    "commands",
    "accuracy",
    "gate",
    "reports",
    "scaling",
    "drivers",
)
SUMMARY_KEYS = ("speedup_vs_uiautomator2", "speedup_vs_appium", "harness_share")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    args = parser.parse_args()
    if unknown_names := set(args.names) - set(BENCHMARKS):
        parser.error(f"unknown benchmark: {', '.join(sorted(unknown_names))}")
    results = json.loads(args.output.read_bytes()) if args.names and args.output.exists() else {}
    results["device"] = "virtual: host and transport overhead, not a phone's timings"
    results["host"] = f"{platform.platform()}, {os.cpu_count()} cores"
    for name in args.names or BENCHMARKS:
        start_time_s = time.monotonic()
        results[name] = result = importlib.import_module(name).run_benchmark()
        results |= {key: result[key] for key in SUMMARY_KEYS if key in result}
        args.output.write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")
        print(f"{name}: {time.monotonic() - start_time_s:.0f} s", flush=True)


if __name__ == "__main__":
    main()
