"""Entry point for `python -m actionbench`."""

import sys

from actionbench.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
