"""Follow docs/getting-started.md, from an empty directory to a report for Kasse."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from actionbench.android.adb import AdbServer
from actionbench.cli.main import main
from actionbench.doctor import results
from actionbench.measurement.collectors import energy
from actionbench.virtual.farm import VirtualFarm
from support.environment import REPOSITORY_ROOT

GUIDE_TEXT = (REPOSITORY_ROOT / "docs/getting-started.md").read_text(encoding="utf-8")


def load_guide_additions(file_name: str):
    """Return the YAML that the guide adds to `file_name`, a file that `init` wrote."""
    [block] = re.findall(rf"```yaml\n# myapp/{file_name}.*?\n(.*?)```", GUIDE_TEXT, re.DOTALL)
    return yaml.safe_load(block)


def apply_guide_additions(app_directory: Path) -> None:
    profile = yaml.safe_load((app_directory / "profile.yaml").read_text(encoding="utf-8"))
    overrides = load_guide_additions("profile.yaml")
    profile |= overrides | {
        "chat": profile["chat"] | overrides["chat"],
        "timeouts": {"settle_s": 1},
    }
    (app_directory / "profile.yaml").write_text(yaml.safe_dump(profile))
    functions = yaml.safe_load((app_directory / "functions.yaml").read_text(encoding="utf-8"))
    added = {function["name"]: function for function in load_guide_additions("functions.yaml")}
    (app_directory / "functions.yaml").write_text(
        yaml.safe_dump([f | added[f["name"]] for f in functions])
    )
    (app_directory / "commands.yaml").write_text(
        yaml.safe_dump(load_guide_additions("commands.yaml"))
    )


def apply_guide_policy(policy_path: Path) -> None:
    """Gate `turn_ms`, and disable energy as the guide suggests for a faster first report."""
    policy = yaml.safe_load(policy_path.read_text(encoding="utf-8").replace("[inference", "[turn"))
    policy["measurement"]["energy_limit_s"] = 0
    policy_path.write_text(yaml.safe_dump(policy))


def run_guide_script() -> None:
    """Run the guide's script, which installs the app, signs in and sends one command."""
    [script] = re.findall(r"```python\n(.*?)```", GUIDE_TEXT, re.DOTALL)
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.fixture
def guide_device_serial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, "-m", "actionbench.reference", "apps"], check=True)
    shutil.copy("apps/kasse-small.apk", "app.apk")
    shutil.copy(REPOSITORY_ROOT / "fixtures/kasse/tools.json", "tools.json")
    with VirtualFarm(["samsung15"]) as farm:
        monkeypatch.setenv("ANDROID_ADB_SERVER_PORT", str(farm.adb_port))
        yield farm.serials[0]


def test_guide_commands_produce_report(guide_device_serial, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    monkeypatch.setattr(energy, "_DIAGNOSTIC_WINDOW_S", (0.2, 0.5))
    monkeypatch.setattr(results, "SLOW_THRESHOLD_S", 0.1)

    def run_guide_command(prefix: str, exit_code: int = 0) -> str:
        line = re.search(rf"^actionbench ({prefix}.*)", GUIDE_TEXT, re.MULTILINE)[1]
        actual_exit_code = main(
            shlex.split(line.replace("SERIAL", guide_device_serial), comments=True)
        )
        output = "".join(capsys.readouterr())
        assert actual_exit_code == exit_code, output
        return output

    assert f"-s {guide_device_serial} install" in run_guide_command("init myapp", exit_code=2)
    run_guide_script()
    assert "Suggested selectors: input, reply, send" in run_guide_command("init myapp")
    assert "{id: konto}  # shows 'Angemeldet: testkunde" in run_guide_command("init --selectors")
    apply_guide_additions(Path("myapp"))

    lint_output = run_guide_command("lint")
    assert "0 errors, 0 failures, 1 note;" in lint_output
    assert "gate turn_ms instead" in lint_output

    monkeypatch.delenv("APP_PASSWORD", raising=False)
    doctor_output = run_guide_command("doctor --app")
    limited = re.findall(r"^ *limited +(\S+(?: \S+)*)", doctor_output, re.MULTILINE)
    assert {"secrets", "injection hook"} <= set(limited) <= {"secrets", "injection hook", "energy"}
    assert "the profile types APP_PASSWORD" in doctor_output
    assert "... command is slow" in doctor_output

    monkeypatch.setenv("APP_PASSWORD", "any-long-word")
    # Force the run to sign in.
    AdbServer().get_device(guide_device_serial).run_command("pm clear dev.actionbench.kasse")
    apply_guide_policy(Path("myapp/policy.yaml"))
    monkeypatch.setenv("PYTHONWARNINGS", "default")
    single_check_line, complete_line = re.findall(r"^actionbench run .*", GUIDE_TEXT, re.MULTILINE)
    for line in (single_check_line, f"{complete_line} --rounds 3"):
        command = [sys.executable, "-m", *shlex.split(line.replace("SERIAL", guide_device_serial))]
        process = subprocess.run(command, capture_output=True, text=True)
        assert process.returncode == 0, process.stdout + process.stderr
        assert "Warning: " not in process.stdout + process.stderr
        report = Path(process.stdout.splitlines()[-1].removeprefix("Report: "))
        assert "confirm-concrete" in report.read_text(encoding="utf-8")
