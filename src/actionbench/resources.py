"""Paths of the suites, fixtures and farm files, in a checkout or an installed wheel."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent
_RESOURCE_ROOT = (
    _PACKAGE_DIRECTORY / "bundled"
    if (_PACKAGE_DIRECTORY / "bundled").is_dir()
    else _PACKAGE_DIRECTORY.parents[1]
)

SUITES = _RESOURCE_ROOT / "suites"
FIXTURES = _RESOURCE_ROOT / "fixtures"
DEVICES = _RESOURCE_ROOT / "devices"
