"""Validates part of a document as a pydantic model, and reports errors with their locations."""

from functools import cache
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from actionbench.config.files.document import ConfigDocument, has_key
from actionbench.config.files.scalars import ConfigShape, SchemaConstraints
from actionbench.config.files.validation_errors import (
    InvalidFileError,
    KeyPath,
    format_unknown_name,
    iter_source_texts,
    truncate_value,
)

_TYPE_DESCRIPTIONS = {
    **dict.fromkeys(("model_type", "model_attributes_type", "dict_type"), "a mapping"),
    "list_type": "a list, such as [a, b]",
    "string_type": "a string (in quotes if it starts with { or [, or contains ': ')",
    "path_type": "a file path",
}


@cache
def get_model_constraints(model: type[BaseModel]) -> SchemaConstraints:
    return ConfigShape(model.model_json_schema())


def validate_model[Model: BaseModel](
    model: type[Model], value: Any, document: ConfigDocument, base_path: KeyPath = ()
) -> Model:
    """Validate `value`, at `base_path` in `document`. File paths are relative to the document."""
    data = get_model_constraints(model).resolve_scalars(value)
    try:
        instance = model.model_validate(data, context={"directory": document.path.parent})
    except ValidationError as error:
        issues = []
        for details in error.errors():
            key_path = _get_error_key_path(data, details)
            message = _format_error(details, model, key_path)
            issues.append(document.build_issue((*base_path, *key_path), message))
        raise InvalidFileError(*issues) from None
    for key_path, text in iter_source_texts(instance, base_path):
        text.location = text.location or str(document.build_issue(key_path, ""))
    return instance


def _get_error_key_path(data: Any, error: ErrorDetails) -> KeyPath:
    """Return the key path of `error`, without the names that pydantic adds for union members."""
    keys: list[str | int] = []
    for key in error["loc"]:
        if has_key(data, key):
            data = data[key]
            keys.append(key)
    return (*keys, *error["loc"][-1:]) if error["type"] == "missing" else tuple(keys)


def _format_error(error: ErrorDetails, model: type[BaseModel], key_path: KeyPath) -> str:
    error_type, input_value = error["type"], error["input"]
    if error_type == "missing":
        return "is required"
    if error_type == "string_too_short" and not input_value:
        return "is empty"
    if error_type == "extra_forbidden":
        parent = get_model_constraints(model)
        for key in key_path[:-1]:
            parent = parent.items if isinstance(key, int) else parent.get_property(key)
        return format_unknown_name("key", error["loc"][-1], parent.property_names)
    if error_type == "value_error":
        return error["msg"].removeprefix("Value error, ")
    expected = error["msg"].removeprefix("Input ").removeprefix("String ")
    if error_type in _TYPE_DESCRIPTIONS:
        expected = f"should be {_TYPE_DESCRIPTIONS[error_type]}"
    if isinstance(input_value, list):
        return f"is a list of {len(input_value)}, but {expected}"
    actual = "a mapping" if isinstance(input_value, dict) else truncate_value(input_value)
    return f"is {'empty' if input_value is None else actual}, but {expected}"
