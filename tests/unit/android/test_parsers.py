"""Test `actionbench parse` on real captures and on minimal samples of the same formats."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from actionbench.android.parsers.json_export import EXPORTERS, SavedOutput
from actionbench.android.parsers.logcat import parse_line
from actionbench.cli.main import main
from actionbench.cli.tool_commands import COMMANDS_BY_KIND
from actionbench.errors import UnreadableOutputError
from support.environment import REPOSITORY_ROOT

CAPTURE_DIRECTORY = REPOSITORY_ROOT.parent / "shared" / "captures"
CAPTURE_INDEX_PATH = CAPTURE_DIRECTORY / "index.json"


@pytest.fixture
def parse_cli(tmp_path, cli):
    def run_parse(kind, text, *options):
        file = tmp_path / "output.txt"
        file.write_bytes(text.encode())
        exit_code, stdout, stderr = cli("parse", kind, file, *options)
        assert exit_code == 0, stderr
        return json.loads(stdout)

    return run_parse


@pytest.mark.skipif(
    not CAPTURE_INDEX_PATH.exists(), reason="the real captures are not in ../shared/captures"
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r\r\n"])
def test_parse_real_captures_match_labels(parse_cli, newline):
    for capture in json.loads(CAPTURE_INDEX_PATH.read_bytes()):
        expected = capture["expect"]
        text = (CAPTURE_DIRECTORY / capture["file"]).read_bytes().decode().replace("\n", newline)
        options = [f"--uid={expected['uid']}"] if "uid" in expected else []
        actual = parse_cli(capture["kind"], text, *options)
        assert {key: actual[key] for key in expected} == expected, capture["file"]


MEMINFO = """\
** MEMINFO in pid 7 [org.example:model] **
  Native Heap      900      890
        TOTAL     5000     4000
 App Summary
           Java Heap:      100
         Native Heap:      890
            Graphics:        0
               TOTAL:     5000       TOTAL SWAP PSS:     12
** MEMINFO in pid 8 [org.example] **
 App Summary
           Java Heap:       70        90
         Native Heap:       80        95
           TOTAL PSS:      300     TOTAL RSS:    450     TOTAL SWAP (KB):    0
"""
BATTERY = """\
Current Vendor Battery state:
  level: 3
Current Battery Service state:
  (UPDATES STOPPED -- use 'reset' to restart)
  Dock powered: true
  Max charging voltage: 9000000
  pad level: -1
  level: 80
  voltage: 4001
  temperature: -15
  charge counter: 7
"""
BATTERYSTATS = """\
  Estimated power use (mAh):
    Capacity: 4500, Computed drain: 12
    Uid 1000: 9.00 ( cpu=9.00 )
    UID u10a7: 0,250 fg: 0,2
        screen=0,125 cpu=0,125
        (on battery, screen on) screen=0,1
    UID u0a5: 9.0 ( cpu=9.0 )
    UID u0a6: 7.00 fg: 2.00 ( screen=5.00 (1m 2s 3ms) cpu=2.00 )
    Uid u0a7: 1.50 ( cpu=1.50 ) Including smearing: 3.00 ( screen=1.5 )
  Per-app mobile ms per packet:
    Uid u0a8: 77
"""
THERMAL = """\
Thermal Status: 2
Cached temperatures:
\tTemperature{mValue=80.0, mType=3, mName=skin, mStatus=0}
Current temperatures from HAL:
\tTemperature{mValue=41.5, mType=3, mName=skin, mStatus=2}
\tTemperature{mValue=0.0, mType=4, mName=usb, mStatus=0}
\tTemperature{mValue=53.0, mType=8, mName=socd, mStatus=0}
\tTemperature{mValue=NaN, mType=0, mName=cpu, mStatus=0}
"""
PACKAGE = """\
Packages:
  Package [org.example] (1a):
    appId=10200
    sharedUser=SharedUserSetting{9f org.example.shared/10200}
    flags=[ DEBUGGABLE HAS_CODE ]
    User 0: installed=true
Shared users:
  SharedUser [org.example.shared] (9f):
    install permissions:
      android.permission.INTERNET: granted=true
    User 0:
      runtime permissions:
        android.permission.CAMERA: granted=false, flags=[ USER_SET|USER_FIXED]
        android.permission.READ_SMS: restricted=true, granted=true
    User 10:
      runtime permissions:
        android.permission.CAMERA: granted=true
"""
NETSTATS = """\
UID stats:
  History since boot:
  ident=[{type=WIFI}] uid=10200 set=DEFAULT tag=0x0
    NetworkStatsHistory: bucketDuration=7200
      st=0 rb=1 rp=1 tb=10 tp=1 op=0
      st=7200 rb=2 rp=1 tb=20 tp=1 op=0
  ident=[{type=WIFI}] uid=10200 set=FOREGROUND tag=0x0
    NetworkStatsHistory: bucketDuration=7200
      st=0 rb=4 rp=1 tb=40 tp=1 op=0
  ident=[{type=WIFI}] uid=102001 set=DEFAULT tag=0x0
      st=0 rb=999 rp=1 tb=999 tp=1 op=0
UID tag stats:
  ident=[{type=WIFI}] uid=10200 set=DEFAULT tag=0xff
      st=0 rb=1 rp=1 tb=10 tp=1 op=0
"""
RAILS = """\
============= PowerStats HAL 2.0 energy consumers ==============
           TPU :         900.00 mWs
========== End of PowerStats HAL 2.0 energy consumers ==========
============= PowerStats HAL 2.0 energy meter ==============
             Channel    Cumulative Energy
       [S2M_CPU]:CPU(BIG)          12.50 mWs
       [S7M_TPU]:TPU         900.00 mWs
========== End of PowerStats HAL 2.0 energy meter ==========
"""
LOG = """\
--------- beginning of main
01-02 03:04:05.000 E/ActivityManager(  500): ANR in org.other (org.other/.Main)
01-02 03:04:05.000 I/chatter (  777): PID: 1
01-02 03:04:05.000 E/ActivityManager(  500): PID: 41
01-02 03:04:06.000 I/lowmemorykiller(    0): Killing 'ample.assistant' (42), adj 0,
"""
SAMPLES = [
    ("meminfo", MEMINFO, [], {"total_pss_kb": 5000, "native_heap_kb": 890, "total_rss_kb": None}),
    ("meminfo", MEMINFO, ["--package=org.example"], {"total_pss_kb": 300, "total_rss_kb": 450}),
    ("meminfo", "No process found for: 9", [], {"total_pss_kb": None}),
    ("battery", BATTERY, [], {"level": 80, "voltage_mv": 4001, "temperature_c": -1.5}),
    ("battery", BATTERY, [], {"charge_counter_uah": None, "plugged": True, "frozen": True}),
    ("batterystats", BATTERYSTATS, ["--uid=10007"], {"uid_mah": 1.5, "capacity_mah": 4500}),
    ("batterystats", BATTERYSTATS, [], {"uid": 1010007, "uid_mah": 0.25}),
    ("batterystats", BATTERYSTATS, [], {"screen_mah": 0.125}),
    ("batterystats", BATTERYSTATS, ["--uid=10005"], {"uid_mah": 9, "screen_mah": 0}),
    ("batterystats", BATTERYSTATS, ["--uid=10006"], {"uid_mah": 7, "screen_mah": 5}),
    ("batterystats", BATTERYSTATS, ["--uid=10007"], {"screen_mah": 0}),
    ("batterystats", BATTERYSTATS, ["--uid=10008"], {"uid_mah": None}),
    ("batterystats_checkin", "9,10007,l,pwi,uid,0.5,1,0,0", ["--uid=10007"], {"uid_mah": 0.5}),
    ("thermal", THERMAL, [], {"sensors": [{"name": "skin", "type": 3, "temperature_c": 41.5}]}),
    ("package", PACKAGE, [], {"denied": ["android.permission.CAMERA"], "debuggable": True}),
    ("package", PACKAGE, [], {"granted": ["android.permission.READ_SMS"], "uid": 10200}),
    ("package", PACKAGE, ["--package=org.other"], {"package": None, "installed": False}),
    ("netstats", NETSTATS, ["--uid=10200"], {"rx_bytes": 7, "tx_bytes": 70}),
    ("power_rails", RAILS, [], {"rails_mj": {"[S2M_CPU]:CPU(BIG)": 12.5, "[S7M_TPU]:TPU": 900}}),
    ("logcat", LOG, [], {"format": "time", "event": "anr", "process": "org.other", "pid": 41}),
    ("logcat", LOG, ["--package=org.example.assistant"], {"event": "low_memory_kill", "pid": 42}),
    (
        "appops",
        "CAMERA: allow; time=+1m2s500ms ago\nGPS: allow; time=+9h ago (running)\n"
        "READ_SMS: ignore; rejectTime=+1s ago",
        [],
        {"accessed_s_ago": {"CAMERA": 62.5, "GPS": 0}},
    ),
    ("focus", "mCurrentFocus=null\nmCurrentFocus=Window{1 u0 a.b/a.b.C}", [], {"package": "a.b"}),
    ("focus", "mCurrentFocus=Window{1 u0 Application Error: a.b}", [], {"package": None}),
    (
        "proc_stat",
        "5 (a) S (b) S" + " 1" * 10 + " 7 8" + " 2" * 9,
        [],
        {"comm": "a) S (b", "utime": 7},
    ),
    (
        "devices",
        "* daemon started\nList of devices attached\nX1\tno permissions (udev); see [a] usb:1\n",
        [],
        {"devices": [{"serial": "X1", "state": "no permissions", "model": None}]},
    ),
    (
        "hierarchy",
        '<hierarchy><node package="org.example" bounds="[0,0][9,9]">'
        + "".join(
            f'<node resource-id="com.android.permissioncontroller:id/permission_{name}_button" '
            'bounds="[0,0][9,9]"/>'
            for name in ("allow", "deny")
        )
        + "</node></hierarchy>",
        [],
        {"platform_permission_prompt": False, "allow_id": None},
    ),
]


@pytest.mark.parametrize(("kind", "text", "options", "expected"), SAMPLES, ids=lambda _: "")
def test_parse_edge_cases_match_expected_fields(parse_cli, kind, text, options, expected):
    actual = parse_cli(kind, text, *options)
    assert {key: actual[key] for key in expected} == expected


@pytest.mark.parametrize("kind", COMMANDS_BY_KIND)
def test_parse_unreadable_output_exits_2_with_raw_text(kind, tmp_path, capsys):
    file = tmp_path / "output.txt"
    file.write_text("Can't find service: whatever\n")
    assert main(["parse", kind, str(file)]) == 2
    error = capsys.readouterr().err
    assert str(file) in error
    assert "Can't find service: whatever" in error


def test_netstats_without_uid_table_raises_error():
    with pytest.raises(UnreadableOutputError):
        EXPORTERS["netstats"](SavedOutput("Xt stats:\n  History since boot:\n", None, 10200))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from(SAMPLES), st.data())
def test_corrupt_output_parses_or_raises_parse_error(sample, data):
    kind, text, _, _ = sample
    start = data.draw(st.integers(0, len(text)))
    end = data.draw(st.integers(start, len(text)))
    corrupt_text = text[:start] + data.draw(st.text(max_size=4)) + text[end:]
    try:
        actual = EXPORTERS[kind](SavedOutput(corrupt_text, None, 10200))
    except UnreadableOutputError as error:
        actual = {"raw": error.raw}
    assert json.loads(json.dumps(actual, allow_nan=False)) == actual


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    pid=st.integers(1, 4_000_000),
    uid=st.none() | st.integers(0, 1_099_999),
    tag=st.from_regex(r"[A-Za-z][\w./-]{0,20}", fullmatch=True),
    message=st.text(st.characters(exclude_characters="\r\n")),
)
def test_logcat_line_round_trips(pid, uid, tag, message):
    uid_column = "" if uid is None else f"{uid:5} "
    line = parse_line(f"{1700000000:19}.000123 {uid_column}{pid:5} {pid:5} I {tag:8}: {message}")
    assert (line.pid, line.uid, line.tag, line.message) == (pid, uid, tag, message)
    assert line.time_s == 1700000000.000123
