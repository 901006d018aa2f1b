"""Inject device, link and worker faults into runs. Exit 1 if the audit finds an error.

Usage: python benchmarks/chaos.py [FAULTS [SEED]]
"""

import json
import sys

from support.chaos import run_chaos

if __name__ == "__main__":
    summary = run_chaos(*map(int, sys.argv[1:]))
    print(json.dumps(summary, indent=2))
    sys.exit(bool(summary["errors"]))
