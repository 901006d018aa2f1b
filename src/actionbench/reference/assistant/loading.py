"""Finds the active model, loads it with the runtime for its format, and logs a receipt."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from actionbench.reference.assistant.receipts import ReceiptLogger
from actionbench.reference.models.model import AssistantModel, detect_format
from actionbench.virtual.sdk import VirtualApp

ACTIVE_MODEL = "/data/local/tmp/actionbench/active-model.txt"
BUNDLED_MODEL, TOKENIZER = "bundled.model", "tokenizer.json"


@dataclass
class ModelLoader:
    _app: VirtualApp
    _receipts: ReceiptLogger
    _scripted: Callable[[Path], AssistantModel]

    def load(self) -> AssistantModel:
        path, self._cache = self._get_model_path(), self._app.files_dir / "cache"
        self._cache.mkdir(parents=True, exist_ok=True)
        sha256 = self._compute_sha256(path)
        construct = self._select_runtime(path, sha256)
        start_s = time.perf_counter()
        model = construct(path)
        load_ms = (time.perf_counter() - start_s) * 1000
        model.prepare_inference()
        self._receipts.log_model_loaded(sha256, model.runtime, load_ms)
        return model

    def _get_model_path(self) -> Path:
        pointer = self._app.get_host_path(ACTIVE_MODEL)
        if pointer.exists():
            return self._app.get_host_path(pointer.read_text(encoding="utf-8").strip())
        return self._app.get_asset_path(BUNDLED_MODEL)

    def _select_runtime(self, path: Path, sha256: str) -> Callable[[Path], AssistantModel]:
        match detect_format(path):
            case "scripted":
                return self._scripted
            case "litert-lm":
                from actionbench.reference.models.litert import LiteRtModel

                return partial(LiteRtModel, cache=self._cache, sha256=sha256)
            case "onnx":
                from actionbench.reference.models.minilm import MiniLmModel

                index = self._cache / f"{sha256}.index"
                tokenizer = self._app.get_asset_path(TOKENIZER)
                return partial(MiniLmModel, tokenizer=tokenizer, index=index)

    def _compute_sha256(self, path: Path) -> str:
        """Return the SHA-256 of `path`, cached by size and mtime because models are large."""
        stat = path.stat()
        entry = self._cache / f"{path.name}-{stat.st_size}-{stat.st_mtime_ns}.sha256"
        if not entry.exists() or not entry.stat().st_size:
            with path.open("rb") as file:
                entry.write_text(hashlib.file_digest(file, "sha256").hexdigest(), encoding="ascii")
        return entry.read_text(encoding="ascii")
