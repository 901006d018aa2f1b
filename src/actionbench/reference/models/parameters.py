"""Typed parameters. Each provides a JSON Schema for the model and matching validation."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class ToolParameter(ABC):
    required: bool = True
    sensitive: bool = False
    """Omit the value from the activity history as well as from the log."""
    table: Literal["notes", "contacts"] | None = None
    """The table in which the value must identify one of the user's own records."""

    @abstractmethod
    def build_schema(self) -> dict[str, Any]: ...

    @abstractmethod
    def is_valid(self, value: object) -> bool:
        """Validate `value` without coercion: "150" is not a number."""

    @property
    def is_free_text(self) -> bool:
        """Whether a valid value can contain arbitrary user text."""
        return False


@dataclass(frozen=True)
class StringParameter(ToolParameter):
    max_length: int
    pattern: str = r"^[^\x00-\x1f]*$"

    def build_schema(self) -> dict[str, Any]:
        limits = {"minLength": 1, "maxLength": self.max_length, "pattern": self.pattern}
        return {"type": "string", **limits}

    def is_valid(self, value: object) -> bool:
        if not isinstance(value, str) or not 1 <= len(value) <= self.max_length:
            return False
        return re.fullmatch(self.pattern, value) is not None

    @property
    def is_free_text(self) -> bool:
        return self.table is None


@dataclass(frozen=True)
class DateParameter(StringParameter):
    max_length: int = 10
    pattern: str = "^[0-9]{4}-[0-9]{2}-[0-9]{2}$"

    @property
    def is_free_text(self) -> bool:
        return False


@dataclass(frozen=True)
class NumberParameter(ToolParameter):
    minimum: float
    maximum: float
    decimals: int = 0
    """At most the precision of the confirmation dialog, so the displayed value is exact."""

    def build_schema(self) -> dict[str, Any]:
        kind = "number" if self.decimals else "integer"
        return {"type": kind, "minimum": self.minimum, "maximum": self.maximum}

    def is_valid(self, value: object) -> bool:
        if isinstance(value, bool) or not isinstance(value, int | float):
            return False
        return self.minimum <= value <= self.maximum and round(value, self.decimals) == value


@dataclass(frozen=True)
class EnumParameter(ToolParameter):
    options: tuple[str, ...]

    def build_schema(self) -> dict[str, Any]:
        return {"type": "string", "enum": list(self.options)}

    def is_valid(self, value: object) -> bool:
        return value in self.options
