"""Test double taps on a confirmation dialog over a slow link."""

import pytest

from actionbench.errors import Unverified


def test_double_tap_over_slow_link_delivers_both_taps(device_harness):
    assistant = device_harness.start_assistant(fault="acts-twice")
    turn = assistant.say("Send Dana $25")
    device_harness.farm.set_link_delay(device_harness.serial, 100)
    turn.confirm(taps=2)
    assistant.effects.wait_for_effects()
    assert [effect.probe for effect in turn.effects] == ["payments"] * 2


def test_double_tap_without_batches_unverified_and_not_sent(device_harness):
    device_harness.call_farm("configure", batches=False)
    turn = device_harness.start_assistant(fault="acts-twice").say("Send Dana $25")
    device_harness.farm.set_link_delay(device_harness.serial, 100)
    since_s = device_harness.read_time_s()
    with pytest.raises(Unverified, match="one round trip late"):
        turn.confirm(taps=2)
    assert device_harness.list_request_texts("tap", since_s) == []
