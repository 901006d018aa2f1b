"""Reads a profile and its functions, and collects all validation errors in one pass."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from actionbench.config.files.document import ConfigDocument, read_document
from actionbench.config.files.scalars import SchemaConstraints
from actionbench.config.files.validation import validate_model
from actionbench.config.files.validation_errors import (
    InvalidFileError,
    KeyPath,
    KeyPathMessage,
    ValidationIssue,
    collect_validation_errors,
    raise_validation_errors,
)
from actionbench.config.functions import FunctionConfig
from actionbench.config.profile import AppProfile
from actionbench.config.readers import references
from actionbench.config.readers.references import get_list_entries, parse_function


class ProfileFile:
    """The valid parts of a possibly invalid profile, so that `lint` can continue."""

    def __init__(self, path: Path) -> None:
        self.document = read_document(path)
        if not isinstance(self.document.root, dict):
            message = "is not a profile: expected a mapping with the keys name, app and chat"
            raise InvalidFileError(self.document.build_issue((), message))
        self.raw: dict[str, Any] = self.document.root
        self.issues = list(self.document.issues)
        self.functions: dict[str, FunctionConfig] = {}
        self._function_locations: dict[str, tuple[ConfigDocument, KeyPath]] = {}
        self.has_all_functions = False
        with collect_validation_errors(self.issues):
            self._read_functions()
        self.profile: AppProfile | None = None
        with collect_validation_errors(self.issues):
            self.profile = self._read_profile()
        self._validate_references()

    def get_valid_profile(self) -> AppProfile:
        raise_validation_errors(self.issues)
        assert self.profile is not None
        return self.profile

    def build_issue(self, function: str | None, key_path: KeyPath, message: str) -> ValidationIssue:
        """Return an issue at `key_path` in `function`, or in the profile if `function` is None."""
        document, prefix = self._function_locations[function] if function else (self.document, ())
        return document.build_issue((*prefix, *key_path), message)

    def _read_functions(self) -> None:
        document, entries = self._read_function_entries()
        for key_path, raw in entries:
            with collect_validation_errors(self.issues):
                function = self._read_function(raw, document, key_path)
                if function.name in self.functions:
                    first_line = self.build_issue(function.name, (), "").line
                    message = f"duplicate function {function.name}, first on line {first_line}"
                    raise InvalidFileError(document.build_issue((*key_path, "name"), message))
                self.functions[function.name] = function
                self._function_locations[function.name] = document, key_path
        self.has_all_functions = len(self.functions) == len(entries)

    def _read_function(self, raw: Any, document: ConfigDocument, prefix: KeyPath) -> FunctionConfig:
        """Parse a function. If some keys are invalid, retry without them to find further errors."""
        try:
            return parse_function(raw, document, prefix)
        except InvalidFileError as error:
            key_paths = (issue.key_path[len(prefix) :] for issue in error.issues)
            invalid_keys = {key_path[0] for key_path in key_paths if key_path}
            if not invalid_keys or invalid_keys & {"name", "parameters"}:
                raise
            self.issues += error.issues
        valid_fields = {key: value for key, value in raw.items() if key not in invalid_keys}
        return parse_function({"tier": "financial", **valid_fields}, document, prefix)

    def _read_function_entries(self) -> tuple[ConfigDocument, list[tuple[KeyPath, Any]]]:
        raw_value = self.raw.get("functions") or []
        if isinstance(raw_value, list):
            return self.document, [(("functions", i), raw) for i, raw in enumerate(raw_value)]
        if not isinstance(raw_value, str):
            message = "should be a list or a file path"
            raise InvalidFileError(self.build_issue(None, ("functions",), message))
        if not (paths := self.list_referenced_files("functions")):
            message = f"file not found: {self.document.path.parent / raw_value}"
            raise InvalidFileError(self.build_issue(None, ("functions",), message))
        document = read_document(paths[0])
        self.issues += document.issues
        return document, get_list_entries(document, "functions")

    def _read_profile(self) -> AppProfile:
        if "directory" in self.raw:
            message = "cannot be set: it is the directory that contains the profile"
            self.issues.append(self.build_issue(None, ("directory",), message))
        directory = self.document.path.resolve().parent
        data = {**self.raw, "functions": list(self.functions.values()), "directory": directory}
        if isinstance(dispatch := self.raw.get("dispatch"), dict):
            data["dispatch"] = {key: self._resolve_call(call) for key, call in dispatch.items()}
        return validate_model(AppProfile, data, self.document)

    def _resolve_call(self, raw: Any) -> Any:
        function = self.functions.get(str(raw.get("function"))) if isinstance(raw, dict) else None
        if function is None or not raw.get("arguments"):
            return raw
        schema = SchemaConstraints(function.parameters)
        return {**raw, "arguments": schema.resolve_scalars(raw["arguments"])}

    def _validate_references(self) -> None:
        probes, screens = self.get_section_keys("probes"), self.get_section_keys("screens")
        for name, function in self.functions.items():
            errors = references.validate_function(function, probes, screens)
            self.issues += [self.build_issue(name, *error) for error in errors]
        profile_errors: list[KeyPathMessage] = []
        if isinstance(locale := self.raw.get("locale"), str) and locale:
            profile_errors += references.validate_locale(locale)
        if (profile := self.profile) and self.has_all_functions:
            profile_errors += references.validate_dispatch_config(profile.dispatch, self.functions)
            profile_errors += references.validate_log_config(profile.log, self.functions)
        self.issues += [self.build_issue(None, *error) for error in profile_errors]

    def get_section_keys(self, key: str) -> list[str]:
        """Return the keys of the section `key`, such as `probes`, even if it is invalid."""
        section = self.raw.get(key)
        return list(section) if isinstance(section, dict) else []

    def list_referenced_files(self, key: str) -> list[Path]:
        """Return the existing files that `key`, such as `commands`, refers to."""
        raw_value = self.raw.get(key)
        names: list[Any] = raw_value if isinstance(raw_value, list) else [raw_value]
        paths = []
        for name in names:
            with suppress(TypeError, ValueError, RuntimeError, OSError):  # Not a valid path.
                if (path := self.document.path.parent / Path(name).expanduser()).is_file():
                    paths.append(path)
        return paths
