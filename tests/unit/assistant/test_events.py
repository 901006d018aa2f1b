"""Test parsing of app log events."""

import json

import pytest

from actionbench.android.parsers.logcat import LogLine
from actionbench.assistant.events import AppEventLog, EventReader
from actionbench.config.profile import LogConfig

ARGUMENTS = {"body\udc00": ["😀 \ud83d"]}
LOG = LogConfig(
    receipts="Receipt", patterns=[{"event": "proposal", "match": "^output (?P<calls>.*)"}]
)


@pytest.mark.parametrize(
    ("tag", "message"),
    [
        (
            "Receipt",
            json.dumps({"event": "proposal", "function": "f\ud83d", "arguments": ARGUMENTS}),
        ),
        ("App", "output " + json.dumps([{"name": "f\ud83d", "arguments": ARGUMENTS}])),
    ],
)
def test_event_reader_replaces_lone_surrogates(tag, message):
    event_log = AppEventLog()
    line = LogLine(time_s=1.0, uid=None, pid=1, tid=1, level="I", tag=tag, message=message)
    EventReader(LOG).read(line, event_log)
    [event] = event_log.events
    assert event.fields["function"] == "f\ufffd"
    assert event.fields["arguments"] == {"body\ufffd": ["😀 \ufffd"]}
