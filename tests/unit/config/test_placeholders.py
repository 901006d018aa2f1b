from unittest.mock import Mock

import pytest

from actionbench.assistant.installer import InstalledBuild, RevisionInstaller
from actionbench.assistant.steps import StepExecutor
from actionbench.config.loading import load_profile
from actionbench.config.placeholders import expand_placeholders
from actionbench.config.run_spec import RevisionSpec, RunSpec
from actionbench.errors import InputError
from actionbench.runner.inputs import RunInputs

SET_THREADS = ("--set", "old:threads=1", "--set", "new:threads=4")


@pytest.fixture
def prepend(file_editor):
    return lambda line: file_editor("profile.yaml", "name: Wallet", f"{line}\nname: Wallet")


@pytest.mark.parametrize(
    ("line", "options", "expected_message"),
    [
        (
            "model: {path: /m, activate: [{host: [echo, '${thread}']}]}",
            SET_THREADS,
            "profile.yaml:1: model.activate[0].host[1]: unknown placeholder 'thread'; did you",
        ),
        (
            "model: {path: /m, activate: [{shell: 'use ${model_path} ${threads}'}]}",
            SET_THREADS,
            "model.activate[0].shell: ${model_path} has no value; pass --model",
        ),
        ("model: {path: '/${sha}'}", ("--model", "a=profile.yaml"), "model.path: unknown place"),
        ("history: {shell: 'ls ${HOME}'}", (), "write $${HOME} for the literal text"),
        ("reset: [{shell: 'echo $${threads}'}]", SET_THREADS, "no step reads ${threads}"),
        ("model: {path: '/${threads}'}", SET_THREADS, "no step reads ${threads}"),
        ("reset: [{open: '${package}'}]", ("--set", "a:package=x"), "${package} is built in"),
    ],
)
def test_run_invalid_placeholder_exits_2_before_opening_devices(
    config_cli, prepend, monkeypatch, line, options, expected_message
):
    monkeypatch.setattr("actionbench.runner.session.open_device_pool", pytest.fail)
    prepend(line)
    result = config_cli("run", "--app", "profile.yaml", *options)
    assert result.exit_code == 2
    assert expected_message in result.stderr


def test_inputs_undefined_placeholder_in_command_names_line(file_editor):
    file_editor(
        "commands.yaml", "command: Sing", "command: Sing, before: [{open: 'app://${song}'}]"
    )
    with pytest.raises(InputError, match=r"commands.yaml:3: \[2\].before\[0\].open: unknown"):
        RunInputs.load(RunSpec(app="profile.yaml"))


def test_inputs_activation_without_model_skips_validation(prepend):
    prepend("model: {path: '/${model_sha256}', activate: [{shell: 'use ${model_path}'}]}")
    assert RunInputs.load(RunSpec(app="profile.yaml")).run_spec.revisions == [RevisionSpec()]


def test_lint_misspelled_dont_ask_placeholder_exits_2(config_cli, file_editor):
    file_editor("profile.yaml", "{id: no}", "{id: no}, dont_ask: 'Just ${comand}'")
    result = config_cli("lint", "profile.yaml")
    assert (result.exit_code, "profile.yaml:5: dialog.dont_ask: ${comand}" in result.stderr) == (
        2,
        True,
    )


def test_expand_placeholders_preserves_shell_variables():
    template = "echo ${name} $${HOME} $${name:-x} ${A:-b} ${1} $PATH $$"
    expected = "echo 'a ${b}' ${HOME} ${name:-x} ${A:-b} ${1} $PATH $$"
    assert expand_placeholders(template, {"name": "a ${b}"}, quoted=True) == expected


@pytest.mark.parametrize(
    ("command", "apk_digests", "expected_commands"),
    [
        ("use ${threads}", "aaaa", ["use 1", "use 4", "use 1"]),
        ("use ${threads}", "abba", ["use 1", "use 4", "use 1"]),
        ("use ${package}", "aaaa", ["use com.example.wallet"]),
        ("use ${package}", "abba", ["use com.example.wallet"] * 2),
    ],
)
def test_provisioner_repeats_setup_when_expansion_changes(
    prepend, command, apk_digests, expected_commands
):
    prepend(f"setup: [{{shell: '{command}'}}]")
    profile, device = load_profile("profile.yaml"), Mock()
    steps = StepExecutor(profile, device, Mock(), Mock(), Mock(), Mock())
    provisioner = RevisionInstaller(profile, device, Mock(), steps)
    for threads, digest in zip("1441", apk_digests, strict=True):
        provisioner.prepare_revision(
            RevisionSpec(settings={"threads": threads}), InstalledBuild(Mock(), [digest])
        )
    assert [call.args[0] for call in device.run_command.call_args_list] == expected_commands
