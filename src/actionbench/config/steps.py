"""Models of the selectors that find UI elements, and of the steps that operate the app.

Step text may use `${package}`, `${revision}`, `${model_path}`, `${model_file}`, `${model_sha256}`,
`${model_bytes}`, `${prompt_path}` and the names of a revision's settings. `$${` is a literal `${`.
"""

from typing import Literal, Self

from pydantic import Field, model_validator

from actionbench.config.base import ConfigFilePath, ConfigModel, Regex, Template


class ElementSelector(ConfigModel):
    """Selects a UI element. All specified fields must match."""

    id: str | None = None
    """A resource id, with or without its `package:id/` prefix, or a Compose test tag."""
    text: str | None = None
    """The exact text."""
    text_matches: Regex | None = None
    """A regular expression that must match the entire text."""
    desc: str | None = None
    """The content description."""
    desc_matches: Regex | None = None
    class_name: str | None = Field(None, alias="class")
    clickable: bool | None = None

    @model_validator(mode="after")
    def _validate_not_empty(self) -> Self:
        if not self.model_dump(exclude_none=True):
            raise ValueError("a selector requires a key, such as id, text, desc or class")
        return self

    def __str__(self) -> str:
        fields = self.model_dump(exclude_none=True, by_alias=True)
        return "{" + ", ".join(f"{key}: {value}" for key, value in fields.items()) + "}"


class TypeTextStep(ConfigModel):
    into: ElementSelector
    text: Template | None = None
    env: str | None = None
    """An environment variable with a secret to type. Its value is never logged or stored."""

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        return self.require_one_key("text", "env")


class PushFileStep(ConfigModel):
    to: Template
    """The target path on the device."""
    file: ConfigFilePath | None = None
    text: Template | None = None

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        return self.require_one_key("file", "text")


class StepConfig(ConfigModel):
    """A step, which performs exactly one action."""

    tap: ElementSelector | None = None
    type: TypeTextStep | None = None
    wait: ElementSelector | None = None
    wait_gone: ElementSelector | None = None
    scroll_to: ElementSelector | None = None
    press: Literal["back", "home", "enter"] | None = None
    open: Template | None = None
    """A deep link to open in the app."""
    shell: Template | None = None
    """A device shell command. Placeholders are quoted for the shell."""
    host: list[Template] | None = Field(None, min_length=1)
    """A program and its arguments. It runs in the profile's directory, without a shell."""
    push: PushFileStep | None = None
    grant: Template | None = None
    """Grant a runtime permission that the app always needs and no function lists."""
    clear_data: Literal[True] | None = None
    """Clear the app's data and permission grants."""
    optional: bool = False
    """Skip the step if its element is not currently on the screen."""

    @model_validator(mode="after")
    def _validate_single_action(self) -> Self:
        return self.require_one_key(*(key for key in StepConfig.model_fields if key != "optional"))


class StartupDialog(ConfigModel):
    """A screen that may block `chat.input` after a launch, such as a first-run dialog or login."""

    when: ElementSelector
    steps: list[StepConfig] = Field(min_length=1)
