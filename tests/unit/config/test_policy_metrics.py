"""Test how the metric names of a policy are validated against definitions."""

import pytest

from actionbench.config.loading import load_yaml
from actionbench.config.policy import ReleasePolicy
from actionbench.definitions import Definitions, MetricDefinition
from actionbench.errors import InputError
from actionbench.storage.reader import read_format_1_definitions

BUILT_IN = read_format_1_definitions()
DEFINITIONS = Definitions.from_lists(
    BUILT_IN.checks.values(),
    [
        *BUILT_IN.metrics.values(),
        MetricDefinition("heat_c", "Heat", "°C", "energy"),
        MetricDefinition("crash_count", "Crashes", "", "stability"),
        MetricDefinition("mood", "Mood", "", "energy", better=None),
    ],
)


def load_policy(directory, text):
    (path := directory / "policy.yaml").write_text(f"seed: 1\n{text}\n")
    return load_yaml(path, ReleasePolicy)


@pytest.mark.parametrize("text", ["", "\ufeff\r\n"])
def test_load_yaml_blank_policy_raises_input_error(tmp_path, text):
    (path := tmp_path / "policy.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=r"policy\.yaml: is empty"):
        load_yaml(path, ReleasePolicy)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "gate: {metrics: [heat]}",
            "gate.metrics[0]: there is no metric 'heat'; the nearest is he",
        ),
        ("gate: {custom_metrics: {heat: lower}}", "gate.custom_metrics.heat: there is no metric"),
        ("budgets: [{metric: heat, max: 1}]", "budgets[0].metric: there is no metric 'heat'"),
        ("limits: {idle_mv: null}", "limits.idle_mv: there is no metric 'idle_mv'"),
        ("gate: {metrics: [idle_mw]}", "gate.metrics[0]: idle_mw is near zero"),
        ("gate: {metrics: [mood]}", "gate.metrics[0]: mood is defined with no better direction"),
        (
            "gate: {custom_metrics: {heat_c: higher}}",
            "gate.custom_metrics.heat_c: heat_c is defined",
        ),
        ("limits: {decode_tps: 5}", "limits.decode_tps: a limit is a maximum"),
        ("gate: {metrics: [crash_count]}", "gate.metrics[0]: no check evaluates crash_count"),
    ],
)
def test_policy_unusable_metric_rejected_with_location(tmp_path, text, message):
    with pytest.raises(InputError) as error:
        load_policy(tmp_path, text).validate_metrics(DEFINITIONS)
    assert f"policy.yaml:2: {message}" in str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        "gate: {metrics: [heat_c]}",
        "gate: {custom_metrics: {heat_c: lower}}",
        "budgets: [{metric: heat_c, max: 40}]",
        "limits: {heat_c: 40}",
    ],
)
def test_policy_named_metric_makes_check_required_after_storage(tmp_path, text):
    policy = ReleasePolicy.model_validate(load_policy(tmp_path, text).model_dump(mode="json"))
    policy.validate_metrics(DEFINITIONS)
    assert policy.get_required_metrics(None).count("heat_c") == 1
    assert policy.is_check_required("energy", None, DEFINITIONS)
    assert not ReleasePolicy().is_check_required("energy", None, DEFINITIONS)
