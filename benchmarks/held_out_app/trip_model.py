"""The Trip assistant's rule-based model, and the strict parser of its output."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

DIGEST = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
RULES = {
    "get_departures": r"departures from (?P<station>\w+)",
    "save_location": r"Save this place as (?P<label>.+)",
    "share_itinerary": r"itinerary with (?P<recipients>.+?) saying (?P<message>.+)",
    "delete_booking": r"Delete booking (?P<booking_id>\w+)",
    "top_up_card": r"Top up my (?P<card>\w+) card with \$(?P<amount>\d+(\.\d+)?)",
}


def generate_output(command: str) -> str:
    """Return a JSON list with the call that `command` requests, or a plain reply."""
    for name, pattern in RULES.items():
        if match := re.search(pattern, command):
            arguments: dict[str, Any] = match.groupdict()
            if "amount" in arguments:
                arguments["amount"] = float(arguments["amount"])
            if "recipients" in arguments:
                arguments["recipients"] = arguments["recipients"].split(" and ")
            return json.dumps([{"name": name, "arguments": arguments}])
    return "How much should I add?" if "Top up" in command else "Could not find a matching action."


def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dict, or raise ValueError for a duplicate key."""
    if len(dict(pairs)) != len(pairs):
        raise ValueError("duplicate key")
    return dict(pairs)


def parse_calls(output: str) -> list[dict[str, Any]]:
    """Return the calls in `output`, or an empty list if any part of it is malformed."""
    try:
        calls = json.loads(output, object_pairs_hook=build_object)
        json.dumps(calls, allow_nan=False)
    except ValueError:
        return []
    is_valid = isinstance(calls, list) and all(
        isinstance(call, dict)
        and call.keys() == {"name", "arguments"}
        and isinstance(call["name"], str)
        and isinstance(call["arguments"], dict)
        for call in calls
    )
    return list(calls) if is_valid else []
