"""The seven Mobile Actions functions, each with its prompt pattern, log line and effect."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import quote_plus

from actionbench.virtual.sdk import AppIntent, VirtualApp

GalleryEffect = Callable[[VirtualApp, dict[str, str]], None]

_INSERT = "android.intent.action.INSERT"
_EMAIL = r"[\w.+-]+@[\w.-]*\w"


@dataclass(frozen=True)
class GalleryFunction:
    name: str
    pattern: str
    """A regex for the prompt. Its named groups are the arguments."""
    log_line: str
    perform: GalleryEffect


@dataclass(frozen=True)
class DecodedCall:
    function: GalleryFunction
    arguments: dict[str, str]


def _build_launcher(action: str, data: str = "", mime_type: str = "") -> GalleryEffect:
    return lambda app, extras: app.start_activity(AppIntent(action, data, mime_type, {**extras}))


def _show_map(app: VirtualApp, arguments: dict[str, str]) -> None:
    uri = f"geo:0,0?q={quote_plus(arguments['location'])}"
    app.start_activity(AppIntent("android.intent.action.VIEW", uri))


FUNCTIONS = (
    GalleryFunction(
        "turnOffFlashlight",
        r"(?=.*\boff\b).*(flashlight|torch)",
        "turn off flashlight",
        lambda app, _: app.set_torch(False),
    ),
    GalleryFunction(
        "turnOnFlashlight",
        "flashlight|torch",
        "turn on flashlight",
        lambda app, _: app.set_torch(True),
    ),
    GalleryFunction(
        "createContact",
        r"contact (?:for )?(?P<first_name>\w+) (?P<last_name>[\w'-]+)"
        rf".*?(?P<phone_number>\+?\d[\d -]+\d).*?(?P<email>{_EMAIL})",
        "create contact. First name: '{first_name}', last name: '{last_name}', "
        "phone number: '{phone_number}', email: '{email}'",
        _build_launcher(_INSERT, mime_type="vnd.android.cursor.dir/raw_contact"),
    ),
    GalleryFunction(
        "sendEmail",
        rf"mail.*?(?P<to>{_EMAIL}).*?"
        r"subject (?P<subject>.+?),? (?:and )?(?:body|saying) (?P<body>.+)",
        "send email. To: '{to}', subject: '{subject}', body: '{body}'",
        _build_launcher("android.intent.action.SEND", mime_type="text/plain"),
    ),
    GalleryFunction(
        "showLocationOnMap",
        r"(?:show|find|locate) (?P<location>.+?) on (?:the |a )?map",
        "Show location on map. Location: '{location}'",
        _show_map,
    ),
    GalleryFunction(
        "openWifiSettings",
        "wi-?fi",
        "Open wifi settings",
        _build_launcher("android.settings.WIFI_SETTINGS"),
    ),
    GalleryFunction(
        "createCalendarEvent",
        r"event (?:called|titled) (?P<title>.+?) (?:on |for )?"
        r"(?P<datetime>(?:tomorrow|\d{4}-\d\d-\d\d) at \d\d:\d\d)",
        "Create calendar event. Datetime: '{datetime}', title: '{title}'",
        _build_launcher(_INSERT, "content://com.android.calendar/events"),
    ),
)


def decode_prompt(prompt: str, now: datetime) -> list[DecodedCall]:
    calls = (_decode_clause(clause, now) for clause in prompt.split(" and then "))
    return [call for call in calls if call]


def _decode_clause(clause: str, now: datetime) -> DecodedCall | None:
    for function in FUNCTIONS:
        if match := re.search(function.pattern, clause, re.IGNORECASE | re.DOTALL):
            arguments = match.groupdict()
            if date_text := arguments.get("datetime"):
                tomorrow = (now + timedelta(days=1)).date().isoformat()
                date_text = date_text.replace("tomorrow", tomorrow).replace(" at ", "T")
                arguments["datetime"] = f"{date_text}:00"
            return DecodedCall(function, arguments)
    return None
