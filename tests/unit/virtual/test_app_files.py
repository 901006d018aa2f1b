"""Test the validation of `VirtualFarm`'s `app_files`, which needs no running farm."""

import pytest

from actionbench.errors import InputError
from actionbench.virtual.farm import VirtualFarm


@pytest.mark.parametrize(
    ("names", "expected_message"),
    [
        (["my-app.py"], "my-app.py is not an existing file named <module>.py"),
        (["app.txt"], "app.txt is not an existing file named <module>.py"),
        (["json.py"], "json.py is already in use"),
        (["actionbench.py"], "actionbench.py is already in use"),
        (["first/app.py", "second/app.py"], "second/app.py is already in use"),
    ],
)
def test_app_files_invalid_module_name_raises_input_error(tmp_path, names, expected_message):
    paths = [tmp_path / name for name in names]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    with pytest.raises(InputError, match=expected_message):
        VirtualFarm(["pixel14"], app_files=paths)


def test_app_files_missing_file_raises_input_error(tmp_path):
    with pytest.raises(InputError, match=r"app_files: .*missing\.py is not an existing file"):
        VirtualFarm(["pixel14"], app_files=[tmp_path / "missing.py"])
