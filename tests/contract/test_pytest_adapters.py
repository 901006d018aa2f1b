"""Pin the undocumented parts of pytest and xdist that the plugin's adapters use."""

import inspect
import io
from pdb import Pdb
from queue import Queue

import execnet
import pytest
from xdist import remote
from xdist.dsession import DSession
from xdist.workermanage import NodeManager, WorkerController

from actionbench.pytest_plugin import pytest_adapter


def test_get_parameters_returns_one_id_per_parametrize_call(pytester):
    plain, parametrized = pytester.getitems("""
        import pytest

        def test_plain(): pass

        @pytest.mark.parametrize("second", ["c-d"])
        @pytest.mark.parametrize("first", ["a-b"])
        def test_parametrized(first, second): pass
    """)
    assert pytest_adapter.get_parameters(plain) == ({}, [])
    expected = {"first": "a-b", "second": "c-d"}, ["a-b", "c-d"]
    assert pytest_adapter.get_parameters(parametrized) == expected


def test_disable_truncation_keeps_arguments_locals_and_operands(pytester):
    class UntruncatedReports:
        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_protocol(self, item):
            with pytest_adapter.disable_truncation(item.config):
                return (yield)

    path = pytester.makepyfile("""
        def compare(text): assert text == "other"
        def test_user_check(): compare("x" * 500 + "middle" + "x" * 500)
    """)
    recorder = pytester.inline_run(path, "-l", plugins=[UntruncatedReports()])
    [report] = recorder.getfailures()
    assert "x...x" not in report.longreprtext
    assert report.longreprtext.count("x" * 500 + "middle") >= 3


def test_observe_prompts_reports_each_prompt_with_stack_modules():
    debugger = Pdb(stdin=io.StringIO("next\ncontinue\n"), stdout=io.StringIO(), readrc=False)
    pauses = []
    pytest_adapter.observe_prompts(debugger, lambda *pause: pauses.append(pause))
    debugger.runcall(lambda: None)
    assert [__name__ in modules for _, modules in pauses] == [True, True]


def test_xdist_session_dispatches_queued_event_to_named_method(pytester):
    config = pytester.parseconfigure("--dist=load", "--tx=popen")
    session = config.pluginmanager.get_plugin("dsession")
    assert isinstance(session, DSession)
    assert isinstance(session.queue, Queue)
    assert isinstance(NodeManager(config).group, execnet.Group)
    assert '"worker_" + callname' in inspect.getsource(DSession.loop_once)
    assert "self.sched.tests_finished" in inspect.getsource(DSession.loop_once)
    assert {"send_runtest_some", "shutdown", "shutting_down"} <= set(dir(WorkerController))


def test_xdist_worker_first_message_unpacks_four_fields():
    expected = "workerinput, args, option_dict, change_sys_path = channel.receive()"
    assert expected in inspect.getsource(remote)
