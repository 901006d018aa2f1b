"""Test the virtual device's shell interpreter."""

import shlex

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

FAST_SETTINGS = settings(
    max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("echo 'a;  b' \"c|d\" e\\ f android\\:x;", "a;  b c|d e f android:x"),
        ("false && echo no || echo yes; echo $?", "yes\n0"),
        ("false\necho MARK:$?  # a comment", "MARK:1"),
        ("A='x  y'; printf '[%s]' $A \"$A\" '' $UNSET", "[x][y][x  y][]"),
        ("A=1 sh -c 'echo $A'; echo \"[$A]\"", "1\n[]"),
        ("export A=2; (A=3; exit 4); echo $? $A", "4 2"),
        ("exec echo last; echo never", "last"),
        ("""sh -c '[ -e "$1" ] && echo __PASS__' sh /data/local/tmp""", "__PASS__"),
        ("""sh -c 'printf "[%s]" "$@"' sh 'a b' c""", "[a b][c]"),
        ('echo "pid $(pidof $(echo init))" `echo ")"`', "pid 1 )"),
        ("for n in 1 2 3; do if [ $n = 2 ]; then echo two; else echo $n; fi; done", "1\ntwo\n3"),
        ("while true; do echo again; done | head -2", "again\nagain"),
        ("printf 'ab\\na|b\\nc\\n' | grep 'a|b\\|c' | toybox grep -cE 'b$|c'", "2"),
        ("echo 1 > /sdcard/f; echo 2 >> /sdcard/f; tail -n 1 < /sdcard/f; rm /sdcard/f", "2"),
        ("cat /none 2>/dev/null; ! cat /none 2>&1 | grep -q 'No such'; echo $?", "1"),
        ("echo /proc/upt*me '/proc/upt*me' /none/*", "/proc/uptime /proc/upt*me /none/*"),
        ("printf abc > /sdcard/h; md5sum /sdcard/h", "900150983cd24fb0d6963f7d28e17f72  /sdcard/h"),
        (
            "kill 1; kill 99",
            "kill: 1: Operation not permitted\n/system/bin/sh: kill: 99: No such process",
        ),
        ("echo -n 'a\\tb'; echo -E \"$( (echo -E 'a\\tb'\n) 2>&1\n).\"", "a\tba\\tb."),
        ("echo 'open", "/system/bin/sh: syntax error: no closing quote"),
        ("echo a; ; echo b", "/system/bin/sh: syntax error: ';' unexpected"),
    ],
)
def test_script_prints_expected_output(empty_device, script, expected):
    assert empty_device.run_shell(script) == expected


def test_host_program_not_found_and_recorded(empty_device):
    since_s = empty_device.farm.time_s(empty_device.serial)
    assert empty_device.run_shell("python3 -V; echo $?").endswith(
        "python3: inaccessible or not found\n127"
    )
    unknown = [
        r.text
        for r in empty_device.farm.requests(empty_device.serial, since_s)
        if r.kind == "unknown"
    ]
    assert unknown == ["python3 -V"]


def test_persistent_shell_runs_commands_from_stdin(empty_device):
    process = empty_device.run_adb(
        "shell", "sh", stdin=b"A='two\nlines'\nif true\nthen echo \"$A\"\nfi\nexit 3\n"
    )
    assert (process.stdout, process.returncode) == (b"two\nlines\n", 3)


@FAST_SETTINGS
@given(
    st.lists(
        st.text(st.characters(codec="utf-8", exclude_characters="\0\r")), min_size=1, max_size=4
    )
)
def test_quoted_arguments_round_trip(empty_device, arguments):
    assert empty_device.run_shell(f"printf '<%s>' {shlex.join(arguments)}") == "".join(
        f"<{argument}>" for argument in arguments
    )


@FAST_SETTINGS
@given(
    st.lists(
        st.sampled_from(
            [*"'\"\\$(){};|&<>\n *", "echo", "if", "then", "fi", "pm", "am ", "dumpsys ", "-x"]
        ),
        min_size=1,
    )
)
def test_arbitrary_script_terminates(empty_device, tokens):
    assert empty_device.run_shell(f"sh -c {shlex.quote(''.join(tokens))}; echo :ended").endswith(
        ":ended"
    )
