"""Test `Assistant` on other apps: the fake Gallery, and Kasse."""

from functools import partial

import pytest

from actionbench.android.apps import ShellApp
from actionbench.android.logcat import LogcatReader
from actionbench.assistant.assistant import Assistant
from actionbench.config.loading import load_profile
from actionbench.config.run_spec import FileArtifact, RevisionSpec
from actionbench.drivers.interface import DeviceSession
from actionbench.errors import Unverified
from actionbench.resources import FIXTURES

PASSWORD = "nur-zum-Testen-4711"


def build_session(assistant, profile):
    """Return a session for the app of `profile` that shares the UI driver of `assistant`."""
    device = assistant.device
    app = ShellApp(device, profile.app.package)
    return DeviceSession(device, app, assistant.ui, partial(LogcatReader, device))


def test_gallery_opens_from_home_screen_without_link(connected_assistant, apps_directory):
    profile = load_profile(FIXTURES / "gallery" / "profile.yaml")
    profile = profile.model_copy(update={"app": profile.app.model_copy(update={"link": None})})
    apk, model = (
        FileArtifact.from_path(apps_directory / name)
        for name in ("gallery-stand-in.apk", "small.model.json")
    )
    with Assistant(
        build_session(connected_assistant, profile), profile, test_device=True
    ) as gallery:
        gallery.lifecycle.install_revision(RevisionSpec(name="small", apks=[apk], model=model))
        turn = gallery.say("Show St Mary's Square on the map")
    assert [proposal.arguments for proposal in turn.proposals] == [{"location": "St Mary's Square"}]
    assert [effect.probe for effect in turn.effects] == ["map"]


def test_screen_probe_with_overflowing_list_unverified(
    connected_assistant, apps_directory, monkeypatch
):
    monkeypatch.setenv("KASSE_PASSWORD", PASSWORD)
    profile = load_profile(FIXTURES / "kasse" / "profile.yaml")
    counts = []
    with Assistant(build_session(connected_assistant, profile), profile, test_device=True) as kasse:
        kasse.lifecycle.install_revision(
            RevisionSpec(
                name="small", apks=[FileArtifact.from_path(apps_directory / "kasse-small.apk")]
            )
        )
        with pytest.raises(Unverified, match="runs past the screen"):  # noqa: PT012
            for _ in range(40):
                kasse.say("Überweise 1 Euro an Jörg").confirm()
                counts.append(len(kasse.effects.read_probe(profile.probes["umsaetze"])))
    assert len(counts) > 5
    assert counts == list(range(counts[0], counts[0] + len(counts)))
