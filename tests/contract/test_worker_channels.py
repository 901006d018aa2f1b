"""Test that each `WorkerChannel` delivers the same assignments and messages, in order."""

import pickle
from contextlib import ExitStack

import execnet
import pytest

from actionbench.runner import messages
from actionbench.runner.outcomes import build_check_records
from actionbench.runner.signal_handling import TaskInterrupter
from actionbench.runner.tasks import RunTask
from actionbench.runner.worker import DirectChannel, ExecnetChannel
from actionbench.storage.records import build_note
from support.environment import wait_until

TASK = RunTask(checks=("first", "second"), device_model="Pixel")
ASSIGNMENT = messages.TaskAssignment(TASK, attempt=2, scored_command_ids={"pay"})
RESULT = messages.AttemptResult(records=build_check_records(ASSIGNMENT, "serial", "failed", "text"))
MESSAGES = [
    build_note("notice", "text"),
    messages.EarlyFailureMessage(early_result=RESULT),
    b"screenshot chunk",
    RESULT,
    messages.SecondaryFailureMessage(secondary_result=RESULT, task=TASK),
    messages.RecoveryMessage(recovery_error=None),
]
RELAY_SOURCE = """
worker_end, controller_end = channel.receive()
worker_end.setcallback(controller_end.send)
for payload in controller_end:
    worker_end.send(payload)
"""


@pytest.fixture(params=["direct", "execnet"])
def assigned_channel(request):
    """A channel that was sent `ASSIGNMENT`, and the messages that its controller has received."""
    received = []
    if request.param == "direct":
        channel = DirectChannel(received.append)
        channel.assignments.put(ASSIGNMENT)
        yield channel, received
        return
    with ExitStack() as stack:
        group = execnet.Group()
        stack.callback(group.terminate, timeout=0.1)
        gateway = group.makegateway("popen")
        worker_end, controller_end = gateway.newchannel(), gateway.newchannel()
        gateway.remote_exec(RELAY_SOURCE).send((worker_end, controller_end))
        controller_end.setcallback(
            lambda data: received.append(
                data if isinstance(data, bytes) else messages.decode_message(data)
            )
        )
        controller_end.send(pickle.dumps(ASSIGNMENT))
        yield ExecnetChannel(worker_end, TaskInterrupter(stack)), received


def test_channel_delivers_assignment_and_each_message_kind(assigned_channel):
    channel, received = assigned_channel
    assert channel.receive_assignment() == ASSIGNMENT
    for message in MESSAGES:
        channel.send_message(message)
    wait_until(lambda: len(received) == len(MESSAGES))
    assert received == MESSAGES
    assert not channel.is_orphaned
