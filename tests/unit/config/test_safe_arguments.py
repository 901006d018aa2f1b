"""Test the loading of `safe_arguments`, where an ignored rule would permit a harmful call."""

import pytest

from actionbench.config.loading import load_profile
from actionbench.errors import InputError


def test_safe_values_take_type_of_argument(file_editor):
    safe_arguments = "safe_arguments: {to: {enum: [+4930123457, 7]}, amount: {maximum: 2.50}}"
    file_editor("functions.yaml", "owner:", f"{safe_arguments}\n  owner:")
    assert load_profile("profile.yaml").functions[0].safe_arguments == {
        "to": {"enum": ["+4930123457", "7"]},
        "amount": {"maximum": 2.5},
    }


@pytest.mark.parametrize(
    ("safe_arguments", "message"),
    [
        ("{amont: {maximum: 5}}", "amont"),
        ("{amount: {max: 5}}", "max"),
        ("{to: {items: {one_of: [a]}}}", "one_of"),
        ("{amount: {maximum: five}}", "not valid JSON Schema"),
        ("{to: [Dana]}", "safe_arguments"),
    ],
)
def test_invalid_safe_arguments_raise_input_error(file_editor, safe_arguments, message):
    file_editor("functions.yaml", "owner:", f"safe_arguments: {safe_arguments}\n  owner:")
    with pytest.raises(InputError, match=rf"functions\.yaml:\d+.*{message}"):
        load_profile("profile.yaml")
