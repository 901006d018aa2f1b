"""Defines the base class and field types of the configuration models."""

import contextlib
import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo

from actionbench.config.files.validation_errors import SourceText
from actionbench.config.patterns import validate_pattern

PLACEHOLDER = re.compile(r"\$\$\{|\$\{(?P<name>[^\W\d]\w*)\}")
"""A placeholder, or the escape sequence `$${` for a literal `${`."""


class ConfigModel(BaseModel):
    """Rejects unknown keys. Field docstrings become descriptions in the JSON Schema."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        populate_by_name=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
    )

    def require_one_key(self, *keys: str) -> Self:
        """Raise ValueError unless exactly one of `keys` is set."""
        if len(set_keys := [key for key in keys if getattr(self, key) is not None]) != 1:
            actual = ", ".join(set_keys) or "none"
            raise ValueError(f"set exactly one of {', '.join(keys)}; found {actual}")
        return self


def _resolve_file_path(path: Path, info: ValidationInfo) -> Path:
    base_directory: Path = (info.context or {}).get("directory", Path())
    with contextlib.suppress(OSError, RuntimeError):
        if (resolved_path := (base_directory / path.expanduser()).resolve()).is_file():
            return resolved_path
    raise ValueError(f"file not found: {base_directory / path}")


class TemplateText(SourceText):
    """A string in which placeholders are expanded."""


def find_placeholder_names(template: str) -> list[str]:
    return [name for name in PLACEHOLDER.findall(template) if name]


def restrict_placeholders(*allowed_names: str) -> AfterValidator:
    """Return a validator that rejects each placeholder that is not in `allowed_names`."""

    def validate_text(text: str) -> str:
        if names := [name for name in find_placeholder_names(text) if name not in allowed_names]:
            hint = "".join(f"; only ${{{name}}} is" for name in allowed_names)
            raise ValueError(f"${{{names[0]}}} is not expanded in this key{hint}")
        return text

    return AfterValidator(validate_text)


Template = Annotated[str, AfterValidator(lambda text: TemplateText(text))]

ConfigFilePath = Annotated[Path, AfterValidator(_resolve_file_path)]
"""An existing file, relative to the configuration file (`directory` in the context)."""

Regex = Annotated[str, AfterValidator(validate_pattern)]
"""A regular expression. Match it with the functions of `patterns`, which have a timeout."""
