"""Runs the command in argv, and kills it when stdin closes.

stdin closes on any parent exit, including SIGKILL, so the command is never orphaned.
"""

import subprocess
import sys

if __name__ == "__main__":
    devnull = subprocess.DEVNULL
    with subprocess.Popen(sys.argv[1:], stdin=devnull, stdout=devnull, stderr=devnull) as child:
        try:
            sys.stdin.buffer.read()
        finally:
            child.kill()
