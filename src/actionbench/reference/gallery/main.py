"""Gallery's navigation: the model list, deep links, and Home with its first-run dialogs."""

import json
from functools import partial
from pathlib import Path

from actionbench.reference.gallery.task import MobileActionsScreen
from actionbench.virtual import sdk

PACKAGE = SCHEME = "com.google.ai.edge.gallery"
POST_NOTIFICATIONS = "android.permission.POST_NOTIFICATIONS"

_TASK = "llm_mobile_actions"
_TEST_ALLOWLIST = "/data/local/tmp/model_allowlist_test.json"
_DOWNLOAD_PATH = (
    "MobileActions_270M/38942192c9b723af836d489074823ff33d4a3e7a/mobile_actions_q8_ekv1024.litertlm"
)


class GalleryApp(sdk.VirtualApp):
    def on_start(self, intent: sdk.AppIntent) -> None:
        self._is_on_home = False
        self._terms_accepted = self.files_dir / "terms-accepted"
        self._draw_window(sdk.TextView("Loading model list..."))
        try:
            self._models = self._read_allowlist()
        except ConnectionError:
            retry = sdk.ButtonView("Retry", on_click=partial(self.on_start, intent))
            self._draw_window(sdk.ColumnLayout(sdk.TextView("Failed to load model list"), retry))
            return
        self.write_log("AGModelManagerViewModel", "loadModelAllowlist: Done", "D")
        if not self._open_link(intent.data):
            self._show_promo()

    def _read_allowlist(self) -> dict[str, Path]:
        test_list = self.get_host_path(_TEST_ALLOWLIST)
        if not test_list.exists():
            self.record_traffic(600, 9000)
            return {"MobileActions-270M": self.external_files_dir / _DOWNLOAD_PATH}
        return {
            entry["name"]: self.get_host_path(entry["localModelFilePathOverride"])
            for entry in json.loads(test_list.read_bytes())["models"]
            if _TASK in entry["taskTypes"]
        }

    def _open_link(self, link: str) -> bool:
        """Open `link` and return True. Silently ignore a link to an unknown or missing model."""
        present = [name for name, path in self._models.items() if path.exists()]
        links = {f"{SCHEME}://model/{_TASK}/{name}": name for name in present}
        links |= {f"{SCHEME}://{_TASK}": name for name in present[:1]}
        if link in links:
            self.write_log("AGGalleryNavGraph", f"navigation link clicked: {link}", "D")
            self._open_task(links[link])
        return link in links

    def _show_promo(self) -> None:
        if self._terms_accepted.exists():
            self._show_home()
        else:
            dismiss = sdk.ButtonView("Dismiss", on_click=self._show_terms)
            self._draw_window(sdk.ColumnLayout(sdk.TextView("Gemma 4"), dismiss))

    def _show_terms(self) -> None:
        accept = sdk.ButtonView("Accept & continue", on_click=self._show_home)
        terms = sdk.ColumnLayout(sdk.TextView("Welcome to Google AI Edge Gallery"), accept)
        self._draw_window(sdk.ColumnLayout())
        window = sdk.AppWindow("terms", terms, kind="dialog", compose=True, cancelable=False)
        self.show_window(window)

    def _show_home(self) -> None:
        self._terms_accepted.touch()
        self.close_window("terms")
        description = f"Mobile Actions task with {len(self._models)} models"
        title = sdk.TextView("Mobile Actions")
        card = sdk.ColumnLayout(title, description=description, on_click=self._show_models)
        self._draw_window(sdk.ColumnLayout(card))
        self._is_on_home = True
        self.post_callback(self._request_notifications, delay_s=2)

    def _request_notifications(self) -> None:
        if self._is_on_home and self.api_level >= 33:
            self.request_permissions([POST_NOTIFICATIONS], lambda _: None)

    def _show_models(self) -> None:
        self._is_on_home = False
        rows = []
        for name, path in self._models.items():
            try_button = sdk.ButtonView("Try it", on_click=partial(self._open_task, name))
            rows.append(try_button if path.exists() else sdk.ButtonView("Download"))
        self._draw_window(sdk.ColumnLayout(*rows))

    def _open_task(self, name: str) -> None:
        MobileActionsScreen(self, name, self._models[name], self._draw_window).open_screen()

    def _draw_window(self, root: sdk.BaseView) -> None:
        self.show_window(sdk.AppWindow("main", root, compose=True))
