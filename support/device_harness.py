"""Drive and measure the reference app on one virtual device, as a worker does."""

from contextlib import ExitStack, contextmanager

import pytest

from actionbench.android.adb import AdbServer
from actionbench.android.apps import ShellApp
from actionbench.android.device import Capability
from actionbench.android.device_setup import configure_device
from actionbench.assistant.assistant import Assistant
from actionbench.config.farm import AppiumEndpoint
from actionbench.config.loading import load_commands, load_profile
from actionbench.config.policy import ReleasePolicy
from actionbench.config.profile import LogConfig
from actionbench.config.run_spec import RunSpec
from actionbench.drivers import registry
from actionbench.drivers.appium.local_server import build_adb_capabilities
from actionbench.drivers.interface import DeviceAddress
from actionbench.measurement.registry import clear_registered_collectors
from actionbench.measurement.rounds import RoundScheduler
from actionbench.reference import builds
from actionbench.run_context import RunContext
from actionbench.storage.records import NoteRecord, RoundRecord
from actionbench.virtual.farm import VirtualFarm

_EVIDENCE_OVERRIDES = {"receipts": {"log": LogConfig()}, "hook": {"hook": None}}


class DeviceHarness:
    """One device of `farm`. Builds go to `directory`, and `exit_stack` owns what is opened."""

    def __init__(self, farm, serial, directory, exit_stack, timeouts=None):
        self.farm, self.serial, self.directory = farm, serial, directory
        self.exit_stack = exit_stack
        self.device = AdbServer("127.0.0.1", farm.adb_port).get_device(serial)
        self.profile = load_profile(builds.PROFILE)
        self.profile = self.override_profile(timeouts)
        self.app = ShellApp(self.device, self.profile.app.package)
        self.records, self.on_record = [], None
        self._session = None
        exit_stack.callback(clear_registered_collectors)

    def call_farm(self, method_name, *args, **kwargs):
        """Call the `VirtualFarm` method `method_name` for this device."""
        return getattr(self.farm, method_name)(self.serial, *args, **kwargs)

    def read_time_s(self):
        return self.farm.time_s(self.serial)

    def list_request_texts(self, kind, since_s=0):
        return [r.text for r in self.farm.requests(self.serial, since_s) if r.kind == kind]

    def install_app(self, **build_options):
        self.app.install_apks([builds.build_apk(self.directory, **build_options)])

    def override_profile(self, timeouts=None, without=(), **changes):
        """Return the profile with `timeouts` and `changes`, less the evidence in `without`."""
        changes["timeouts"] = self.profile.timeouts.model_copy(update=timeouts)
        for evidence in without:
            changes |= _EVIDENCE_OVERRIDES[evidence]
        return self.profile.model_copy(update=changes)

    def override_functions(self, *names, **changes):
        """Return the profile's functions, with `changes` applied to those in `names`."""
        return [
            function.model_copy(update=changes) if function.name in names else function
            for function in self.profile.functions
        ]

    def get_session(self):
        """Return the default driver's session, which starts on first use."""
        if self._session is None:
            session = registry.start_session(self.device, self.app.package)
            self._session = self.exit_stack.enter_context(session)
        return self._session

    @contextmanager
    def open_assistant(
        self, fault=None, without=(), *, revision=None, session=None, test_device=False, **changes
    ):
        """Install `revision`, or else a scripted build with `fault`, and begin a test on it.

        `without` and `changes` are passed to `override_profile`.
        """
        profile = self.override_profile(without=without, **changes)
        revision = revision or builds.build_scripted_revision(self.directory, fault=fault)
        with Assistant(
            session or self.get_session(), profile, test_device=test_device
        ) as assistant:
            assistant.lifecycle.install_revision(revision)
            assistant.begin_test()
            yield assistant

    def start_assistant(self, **options):
        """Call `open_assistant`, and keep the assistant open until the harness closes."""
        return self.exit_stack.enter_context(self.open_assistant(**options))

    def build_capabilities(self):
        return build_adb_capabilities("127.0.0.1", self.farm.adb_port, self.serial)

    def build_endpoint(self, url):
        return AppiumEndpoint(name="remote-pixel", url=url, capabilities=self.build_capabilities())

    def open_endpoint(self, endpoint):
        address = DeviceAddress(serial=endpoint.name, endpoint=endpoint)
        return registry.open_device(address, allow_exposure=True)

    @contextmanager
    def open_appium_assistant(self, device):
        """Begin a test of the installed app through Appium. `device` may be an endpoint."""
        is_endpoint = Capability.ADB not in device.capabilities
        package = self.app.package
        with (
            registry.start_session(
                device, package, "appium", allow_exposure=is_endpoint
            ) as session,
            Assistant(session, self.profile, test_device=True) as assistant,
        ):
            assistant.begin_test()
            yield assistant

    def measure_series(
        self, series_name, revisions, *, rounds=1, commands=4, completed_rounds=(), **policy
    ):
        """Run one series with at most `commands` commands per launch, and return its rounds."""
        if self._session is None:
            self.exit_stack.callback(self.device.journal.undo_changes)
            configure_device(self.device, brightness=50)
        all_commands = load_commands(self.profile.commands, self.profile)
        run_context = RunContext(
            run_spec=RunSpec(app=builds.PROFILE, revisions=revisions),
            profile=self.profile,
            policy=ReleasePolicy.model_validate({"gate": {"rounds": rounds}, **policy}),
            commands=[command for command in all_commands if command.measure][:commands],
            devices=[self.device.info],
            device=self.device.info,
            send_record=self._append_record,
            fail_check=lambda *failure: pytest.fail(str(failure)),
            send_artifact=lambda artifact, _: self.records.append(artifact),
            completed_rounds=list(completed_rounds),
        )
        self.records.clear()
        with self.open_assistant(revision=revisions[0], test_device=True) as assistant:
            RoundScheduler(assistant, run_context, series_name).run_rounds()
        return self.rounds

    @property
    def rounds(self):
        return [record for record in self.records if isinstance(record, RoundRecord)]

    def get_note_messages(self, event):
        return [r.message for r in self.records if isinstance(r, NoteRecord) and r.event == event]

    def _append_record(self, record):
        self.records.append(record)
        if self.on_record:
            self.on_record(record)


@contextmanager
def open_device_harness(directory, personality="pixel14", *, link_delay_ms=0, timeouts=None):
    """Yield a `DeviceHarness` on a new virtual device."""
    with VirtualFarm([personality], link_delay_ms) as farm, ExitStack() as exit_stack:
        yield DeviceHarness(farm, farm.serials[0], directory, exit_stack, timeouts)
