"""Test each energy source against the virtual device's energy model."""

import sys
import threading
import time
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from actionbench.android.probes.energy import EnergyInterval
from actionbench.config.farm import PowerSwitchConfig
from actionbench.errors import Unverified
from actionbench.measurement.collectors.energy import EnergyCollector
from actionbench.measurement.energy_windows import EnergyWindowSampler, select_energy_meter
from actionbench.reference.builds import build_scripted_revision
from actionbench.reference.models.scripted import ModelScript

ENERGY_METRICS = [metric.name for metric in EnergyCollector.metrics]
SHORT_MEASUREMENT = {"idle_s": 0.3, "energy_limit_s": 1, "energy_rounds": 1, "warmups": 1}


def measure_energy(harness, revisions, **options):
    return harness.measure_series(
        "energy", revisions, commands=2, measurement=SHORT_MEASUREMENT | options
    )


def test_rails_measure_command_energy_and_idle_power_while_charging(device_harness, tmp_path):
    model = ModelScript(inference_ms=50, burn=True)
    revisions = [
        build_scripted_revision(tmp_path, "fault-free", model),
        build_scripted_revision(tmp_path, "spins", model, fault="spins-after-reply"),
    ]
    [record] = measure_energy(device_harness, revisions)
    fault_free, spinning = ({s.metric: s for s in launch.samples} for launch in record.launches)
    assert list(fault_free) == ENERGY_METRICS
    assert {(sample.source, sample.simulated) for sample in fault_free.values()} == {
        ("rails", True)
    }
    assert fault_free["energy_per_token_mj"].value == pytest.approx(
        fault_free["energy_mj"].value / 20
    )
    assert abs(fault_free["idle_mw"].value) < 100
    assert spinning["idle_mw"].value > fault_free["idle_mw"].value + 100


@pytest.mark.parametrize(
    ("source", "device_settings"),
    [
        ("rails", {}),
        ("gauge-current", {"rails": False, "current_per_ma": 1000}),
        ("gauge-current", {"rails": False, "current_per_ma": -1}),
        ("gauge-counter", {"rails": False, "current_per_ma": 0, "counter_step_uah": 3}),
    ],
    ids=["rails", "µA, negative", "mA, positive", "counter"],
)
def test_idle_power_within_uncertainty_for_each_source(device_harness, source, device_settings):
    device_harness.call_farm("configure", charging=False, **device_settings)
    time.sleep(0.6)  # Wait for the charging current to leave the gauge's moving average.
    with select_energy_meter(device_harness.device, ["com.android.systemui"], None) as meter:
        interval = EnergyWindowSampler(meter, min_duration_s=1, max_duration_s=2.5).measure_idle()
    assert meter.source == source
    assert interval.power_mw == pytest.approx(
        device_harness.call_farm("energy").idle_mw, abs=interval.error_mw + 5
    )


@pytest.mark.parametrize(("energy_mj", "is_usable"), [(-1, True), (-3, False)])
def test_negative_idle_energy_accepted_within_uncertainty(energy_mj, is_usable):
    interval = EnergyInterval(duration_s=1, energy_mj=energy_mj, error_mj=2)
    meter = SimpleNamespace(
        source="batterystats", open_window=lambda: nullcontext(lambda: interval)
    )
    with nullcontext() if is_usable else pytest.raises(Unverified, match="too coarse"):
        assert (
            EnergyWindowSampler(meter, min_duration_s=0.01, max_duration_s=1).measure_idle()
            is interval
        )


def test_energy_without_gauge_uses_batterystats(harness_factory, tmp_path):
    revision = build_scripted_revision(tmp_path, script=ModelScript(inference_ms=50, burn=True))
    [record] = measure_energy(harness_factory("android9"), [revision])
    assert {sample.source for sample in record.launches[0].samples} == {"batterystats"}
    assert [s.value > 0 for s in record.launches[0].samples if s.metric == "energy_mj"] == [True]


def test_batterystats_idle_power_excludes_screen(harness_factory, tmp_path):
    harness = harness_factory("samsung15")
    harness.call_farm("configure", current_per_ma=0, counter_step_uah=0)
    revision = build_scripted_revision(tmp_path, script=ModelScript(inference_ms=50, burn=True))
    # Precision falls as the total grows.
    [record] = measure_energy(harness, [revision], energy_limit_s=3)
    assert record.launches[0].samples, record
    [idle] = [sample for sample in record.launches[0].samples if sample.metric == "idle_mw"]
    assert "screen=" in harness.device.shell("dumpsys batterystats --charged")
    assert idle.source == "batterystats"
    assert abs(idle.value) < harness.call_farm("energy").idle_mw / 2


@pytest.mark.parametrize(
    ("reason", "device_settings"),
    [
        ("on a charger", {"charging": True}),
        ("too coarse", {"current_per_ma": 0}),
    ],
)
def test_unusable_gauge_reports_reason_without_samples(
    harness_factory, tmp_path, reason, device_settings
):
    harness = harness_factory("samsung15")
    harness.call_farm("configure", **device_settings)
    revisions = [build_scripted_revision(tmp_path, name) for name in ("old", "new")]
    [record] = measure_energy(harness, revisions, energy_rounds=3)
    for launch in record.launches:
        assert launch.samples == []
        assert [
            missing_metric.metric for missing_metric in launch.missing_metrics
        ] == ENERGY_METRICS
        assert all(reason in missing_metric.reason for missing_metric in launch.missing_metrics)


def test_meter_selection_with_frozen_gauge_unverified(harness_factory):
    device = harness_factory("samsung15").device
    with (
        device.journal.apply_temporarily("dumpsys battery unplug", "dumpsys battery reset"),
        pytest.raises(Unverified, match="frozen"),
        select_energy_meter(device, [], None),
    ):
        pass


def test_meter_selection_on_emulator_unverified(harness_factory):
    device = harness_factory("samsung15").device
    device.props.update({"ro.hardware": "ranchu"})
    del device.info
    with pytest.raises(Unverified, match="emulator"), select_energy_meter(device, [], None):
        pass


@pytest.fixture
def power_switch_factory(tmp_path):
    def build_command(state, status=0):
        source = f"open({str(tmp_path / 'port')!r}, 'a').write('{state} '); exit({status})"
        return [sys.executable, "-c", source]

    return lambda status=0: PowerSwitchConfig(
        off=build_command("off", status), on=build_command("on")
    )


def test_hub_port_powered_off_while_meter_open(harness_factory, power_switch_factory, tmp_path):
    harness = harness_factory("samsung15")
    harness.call_farm("configure", charging=True)
    unplug_timer = threading.Timer(0.5, harness.call_farm, ["configure"], {"charging": False})
    unplug_timer.start()
    with select_energy_meter(harness.device, [], power_switch_factory()) as meter:
        assert (meter.source, (tmp_path / "port").read_text()) == ("gauge-current", "off ")
    assert (tmp_path / "port").read_text() == "off on "


def test_failed_hub_switch_reports_status_and_restores_power(
    harness_factory, power_switch_factory, tmp_path
):
    device = harness_factory("samsung15").device
    with (
        pytest.raises(Unverified, match="exit code 7"),
        select_energy_meter(device, [], power_switch_factory(7)),
    ):
        pass
    assert (tmp_path / "port").read_text() == "off on "
