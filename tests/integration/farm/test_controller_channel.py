"""Test that a worker stops when its link to the controller closes."""

import time

import execnet

WORKER_SOURCE = """
import re
from contextlib import ExitStack
from actionbench.runner.worker import ExecnetChannel
from actionbench.runner.outcomes import RunInterrupt
from actionbench.runner.signal_handling import TaskInterrupter

link_channel = channel.gateway.newchannel()
interrupter = TaskInterrupter(ExitStack())
link = ExecnetChannel(link_channel, interrupter)
try:
    with interrupter.allow_interrupt():
        channel.send(link_channel)
        re.search("^(a|aa)+$", "a" * 80 + "!")
except RunInterrupt:
    channel.send(link.is_orphaned)
"""


def test_controller_link_closed_during_re_match_stops_worker():
    group = execnet.Group()
    try:
        channel = group.makegateway("popen//execmodel=main_thread_only").remote_exec(WORKER_SOURCE)
        link_channel = channel.receive(timeout=60)
        time.sleep(0.3)  # Let the worker enter the match.
        link_channel.close()
        assert channel.receive(timeout=20) is True
    finally:
        group.terminate(timeout=1)
