"""Generates JSON Schemas for editors. `python -m actionbench.config.schemas` updates schemas/."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from actionbench.config.commands import CommandEntry
from actionbench.config.farm import FarmConfig
from actionbench.config.functions import FunctionConfig
from actionbench.config.policy import ReleasePolicy
from actionbench.config.profile import AppProfile
from actionbench.receipts import build_receipt_schema

DIALECT = "https://json-schema.org/draft/2020-12/schema"


def generate_schema_files() -> dict[str, str]:
    """Return the text of each schema file, keyed by file name."""
    schemas = {
        "profile": _build_profile_schema(),
        "functions": _build_list_schema(FunctionConfig, "functions"),
        "commands": _build_list_schema(CommandEntry, "commands"),
        "policy": ReleasePolicy.model_json_schema(),
        "farm": FarmConfig.model_json_schema(),
        "receipt": build_receipt_schema(),
    }
    return {
        f"{name}.schema.json": json.dumps({"$schema": DIALECT, **schema}, indent=2) + "\n"
        for name, schema in schemas.items()
    }


def _build_profile_schema() -> dict[str, Any]:
    schema = AppProfile.model_json_schema()
    functions = schema["properties"]["functions"]
    list_schema = {key: functions.pop(key) for key in ("type", "items")}
    functions["anyOf"] = [list_schema, {"type": "string"}]
    return schema


def _build_list_schema(model: type[BaseModel], key: str) -> dict[str, Any]:
    item = model.model_json_schema()
    definitions = {**item.pop("$defs"), model.__name__: item}
    list_schema = {"type": "array", "items": {"$ref": f"#/$defs/{model.__name__}"}}
    keyed_schema = {
        "type": "object",
        "properties": {key: list_schema},
        "additionalProperties": False,
    }
    return {"title": key.title(), "anyOf": [list_schema, keyed_schema], "$defs": definitions}


if __name__ == "__main__":
    Path("schemas").mkdir(exist_ok=True)
    for file_name, text in generate_schema_files().items():
        Path("schemas", file_name).write_text(text, encoding="utf-8", newline="\n")
