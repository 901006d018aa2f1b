"""Adapt `runner` to pytest's hooks. Outside a run, this plugin only adds options and a marker."""

import pytest

from actionbench.runner import options


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("actionbench", "benchmarks and safety checks for Android assistants")
    demo_help = "without --ab-app, test the reference app on virtual devices"
    group.addoption("--ab-demo", action="store_true", help=demo_help)
    options.declare_options(group.addoption, options.ALL_OPTIONS, options.PYTEST_PREFIX)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "check(*ids, functions=None, applies=None, applies_to_function=None, policy=None, "
        "revisions='candidates', derived=False): the actionbench checks that a test decides",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    option = config.option
    if hasattr(config, "workerinput"):
        if "actionbench" in config.workerinput:
            from actionbench.pytest_plugin.xdist_worker import attach_worker

            attach_worker(config)
        return None
    is_requested = option.ab_demo or options.get_provided_options(option, options.PYTEST_PREFIX)
    if not is_requested or option.help or option.version or option.markers:
        return None
    from actionbench.pytest_plugin.launch import attach_to_session

    return attach_to_session(config)
