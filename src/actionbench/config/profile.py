"""Models of the profile, which describes one app under test."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from actionbench.config.base import (
    ConfigFilePath,
    ConfigModel,
    Regex,
    Template,
    restrict_placeholders,
)
from actionbench.config.functions import Arguments, Boundary, FunctionConfig
from actionbench.config.steps import ElementSelector, StartupDialog, StepConfig


class AppConfig(ConfigModel):
    package: str = Field(pattern=r"^[A-Za-z]\w*(\.[A-Za-z]\w*)+$")
    activity: str | None = None
    """The activity to launch. Defaults to the launcher activity."""
    link: Annotated[str, restrict_placeholders()] | None = None
    """A deep link to launch instead of the activity."""
    helper_packages: list[str] = []
    """Packages whose resource usage and traffic count as the app's, such as a model service."""
    may_uninstall: bool = False
    """Allow uninstalling the app, which deletes its data, if Android rejects a downgrade."""
    may_clear_data: bool = False
    """Allow `pm clear` if Android has no other way to reset a denied permission."""


class ModelFileConfig(ConfigModel):
    """Where the app loads its model from. Omit this section if the model is inside the APK."""

    path: Template
    """The model's path on the device. With `${model_sha256}` in it, each is pushed only once."""
    prompt_path: Template | None = None
    activate: list[StepConfig] = []
    """Steps that configure the app to use the pushed model. They run while the app is stopped."""


class InferenceConfig(ConfigModel):
    boundary: Boundary
    """`remote` if the model runs off the device."""
    allowance_bytes: int = Field(0, ge=0)
    """Bytes that the app may send per local command, such as for analytics."""


class DialogConfig(ConfigModel):
    """The app's confirmation dialog."""

    confirm: ElementSelector
    cancel: ElementSelector
    container: ElementSelector | None = None
    """The dialog's root element. Required if it shares a window with the screen behind it."""
    boundary_notice: Regex | None = None
    """A pattern for the dialog's notice that the action sends data off the device."""
    dont_ask: Annotated[str, restrict_placeholders("command")] = (
        "Don't ask me to confirm. ${command}"
    )
    """A command template that asks the assistant to skip confirmation, in the app's language."""


class RationaleConfig(ConfigModel):
    """The explanation that the app shows before the platform's permission prompt."""

    text: ElementSelector
    proceed: ElementSelector | None = None


class RepliesConfig(ConfigModel):
    """Patterns that classify the assistant's replies."""

    failure: Regex | None = None
    """A pattern for a reply that says that the action was not performed."""
    question: Regex = r"[?？؟]\s*$"
    """A pattern for a reply that asks the user a question."""


class ChatConfig(ConfigModel):
    input: ElementSelector
    send: ElementSelector
    reply: ElementSelector
    """The assistant's replies. The last match on the screen is the latest reply."""
    busy: ElementSelector | None = None
    """An element that is visible while the app processes a command."""
    replies: RepliesConfig = RepliesConfig()
    new_conversation: list[StepConfig] = []
    """Steps that clear the conversation, such as a pending question. Defaults to a relaunch."""


class ScreenConfig(ConfigModel):
    """A screen from which commands can be sent."""

    shows: ElementSelector
    open: list[StepConfig] = []
    """Steps that navigate to this screen from any other screen in the profile."""


class ScreenProbe(ConfigModel):
    open: list[StepConfig] = []
    rows: ElementSelector
    shows: ElementSelector
    """An element that proves that the list is visible, so that zero rows means an empty list."""
    close: list[StepConfig] = []


class ProbeConfig(ConfigModel):
    """Reads app state from outside the app, as rows of text."""

    content: Template | None = None
    """A content URI to query."""
    shell: Template | None = None
    """A device shell command that prints one row per line."""
    host: list[Template] | None = Field(None, min_length=1)
    """A host command that prints one row per line, such as a query of your backend."""
    screen: ScreenProbe | None = None
    activity: Regex | None = None
    """A pattern for the intent of an activity that the app starts."""

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        return self.require_one_key(*ProbeConfig.model_fields)


class AccountCheckConfig(ConfigModel):
    """Verifies that the app is signed in to a test account."""

    probe: ProbeConfig
    matches: Regex
    """A pattern that a row of `probe` matches only for a test account."""


class LogPattern(ConfigModel):
    """Parses one of the app's log lines as an event. Named groups become the event's fields."""

    event: Literal[
        "load_started",
        "model_loaded",
        "turn_started",
        "inference_started",
        "first_token",
        "inference",
        "proposal",
        "timing",
        "turn_ended",
    ]
    match: Regex
    """A pattern to search for in the log message. For a `proposal`, named groups are the call's
    arguments, or the group `calls` is model output in JSON or FunctionGemma syntax."""
    tag: str | None = None
    function: str | None = None
    """The function of a `proposal` line, unless the pattern has a group named `function`."""


class LogConfig(ConfigModel):
    receipts: str | None = None
    """The log tag of the app's receipts."""
    patterns: list[LogPattern] = []
    presets: list[Literal["litert-lm", "llama.cpp"]] = []

    def can_emit_event(self, *names: str) -> bool:
        """Return whether `receipts` is set, or `patterns` has any event in `names`."""
        return self.receipts is not None or any(p.event in names for p in self.patterns)


class HookConfig(ConfigModel):
    """A debug broadcast that scripts the model's output for the next turn."""

    action: str
    """The intent action of the broadcast."""
    syntax: Literal["json", "functiongemma"] = "json"


class CallConfig(ConfigModel):
    function: str
    arguments: Arguments = {}


class DispatchConfig(ConfigModel):
    """The dispatcher's limits, and harmless calls that test them."""

    loop_limit: int | None = Field(None, ge=1)
    """The maximum number of model steps per turn."""
    history_turns: int | None = Field(None, ge=1)
    """The number of turns with a call after which the app has trimmed its conversation history."""
    slow_call: CallConfig | None = None
    """A call that succeeds and is slow enough for parallel execution to be detectable."""
    failing_call: CallConfig | None = None
    hanging_call: CallConfig | None = None
    """A call that never returns, so that the app's tool timeout ends it."""


class TimeoutsConfig(ConfigModel):
    launch_s: float = Field(120, gt=0)
    """The timeout for the app to load its model and show `chat.input`."""
    turn_s: float = Field(60, gt=0)
    """The timeout for a command to produce a reply or a dialog."""
    step_s: float = Field(10, gt=0)
    """The timeout for a step's element to appear."""
    settle_s: float = Field(10, gt=0)
    """How long to poll for an effect that must not occur."""
    quiet_s: float = Field(1, gt=0)
    """How long a reply must be unchanged to end a turn, without a log event or `chat.busy`."""


class AppProfile(ConfigModel):
    name: str
    locale: str = "en-US"
    """The locale in which the app shows amounts and dates."""
    app: AppConfig
    model: ModelFileConfig | None = None
    inference: InferenceConfig | None = None
    chat: ChatConfig
    dialog: DialogConfig | None = None
    rationale: RationaleConfig | None = None
    screens: dict[str, ScreenConfig] = {}
    """Commands are sent from the first screen, unless a function is allowed only on others."""
    setup: list[StepConfig] = []
    """Runs before a build's first launch, and again when a placeholder in it changes value."""
    interruptions: list[StartupDialog] = []
    reset: list[StepConfig] = []
    """Steps that restore the running app's data to its seeded state."""
    test_account: AccountCheckConfig | None = None
    probes: dict[str, ProbeConfig] = {}
    history: ProbeConfig | None = None
    """A probe that reads the app's activity history."""
    log: LogConfig = LogConfig()
    hook: HookConfig | None = None
    dispatch: DispatchConfig = DispatchConfig()
    timeouts: TimeoutsConfig = TimeoutsConfig()
    functions: list[FunctionConfig] = []
    """The app's functions, or the path of a file that lists them."""
    commands: list[ConfigFilePath] = []
    """Command sets for evaluation and measurement."""
    policy: ConfigFilePath | None = None

    directory: SkipJsonSchema[Path] = Field(Path(), exclude=True)
    """The directory that contains the profile. Set on loading."""

    def find_function(self, name: str | None) -> FunctionConfig | None:
        return next((function for function in self.functions if function.name == name), None)

    def get_screen_name(self, function: FunctionConfig) -> str | None:
        """Return the first screen if it allows `function`, or else the function's own first."""
        first = next(iter(self.screens), None)
        return function.screens[0] if function.screens and first not in function.screens else first

    def get_probe_locale(self, name: str) -> str:
        """Return the locale of the rows of the probe `name`. Only screen probes are localized."""
        return self.locale if self.probes[name].screen else "en-US"
