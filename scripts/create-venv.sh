#!/bin/sh
# Usage: create-venv.sh DIRECTORY [VERSION]
# Creates a virtual environment with Python VERSION, by default the one in .python-version.
# It uses the interpreter on PATH if there is one. Otherwise uv finds or downloads it.
set -eu
directory=$1
version=${2:-$(cat "$(dirname "$0")/../.python-version")}

create_venv() { "$1" -m venv --clear "$directory" >/dev/null 2>&1; }

for python in "python$version" python3; do
  case $("$python" --version 2>/dev/null) in
    "Python $version."*) create_venv "$python" && exit 0 ;;
  esac
done

temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
PATH=$PATH:$temporary_directory/bin
{
  command -v uv || python3 -m pip install --target "$temporary_directory" uv || true
  uv venv --no-project --clear --python "$version" "$directory" &&
    "$directory/bin/python" -m ensurepip && exit 0
} >/dev/null 2>&1

echo "Python $version was not found and could not be downloaded: install it with its venv module, from python.org or with 'uv python install $version'." >&2
exit 1
