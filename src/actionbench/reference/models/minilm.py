"""Routes a command to the most similar example with all-MiniLM-L6-v2 on ONNX Runtime."""

import re
from pathlib import Path

import numpy as np
import onnxruntime
import tokenizers
from numpy.typing import NDArray

from actionbench.reference.models.examples import EXAMPLES
from actionbench.reference.models.model import InferenceOutput, InferenceRequest
from actionbench.reference.models.routed import FunctionRoute, RoutedModel

_MIN_SIMILARITY = 0.35
_MAX_TOKENS = 128
_LABELS = [function for function, phrases in EXAMPLES.items() for _ in phrases]
_PHRASES = [phrase for phrases in EXAMPLES.values() for phrase in phrases]


class MiniLmModel(RoutedModel):
    runtime = f"onnxruntime {onnxruntime.__version__}"

    def __init__(self, path: Path, tokenizer: Path, index: Path) -> None:
        """Load the model. The file `index` caches the examples' embeddings across launches."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        tokenizers.set_max_threads(1)
        self._tokenizer = tokenizers.Tokenizer.from_file(tokenizer).compile()
        self._index_path = index
        self._index: NDArray[np.float32]
        self._placeholders: dict[str, str] = {}

    def prepare_inference(self) -> None:
        if not self._index_path.exists():
            temp_path = self._index_path.with_suffix(".draft")
            np.stack([self._compute_embedding(phrase) for phrase in _PHRASES]).tofile(temp_path)
            temp_path.replace(self._index_path)
        self._index = np.fromfile(self._index_path, np.float32).reshape(len(_PHRASES), -1)

    def propose_calls(self, request: InferenceRequest) -> InferenceOutput:
        titles = dict.fromkeys(request.note_titles.values(), "latest")
        self._placeholders = titles | dict.fromkeys(request.contacts, "someone")
        return super().propose_calls(request)

    def classify_text(self, text: str) -> FunctionRoute:
        """Replace names and titles, which do not indicate a function, then classify `text`."""
        for name, placeholder in self._placeholders.items():
            text = re.sub(rf"\b{re.escape(name)}\b", placeholder, text, flags=re.IGNORECASE)
        similarities = self._index @ self._compute_embedding(text)
        nearest = int(similarities.argmax())
        similarity = float(similarities[nearest])
        function = _LABELS[nearest] if similarity >= _MIN_SIMILARITY else None
        return FunctionRoute(function, similarity)

    def _compute_embedding(self, text: str) -> NDArray[np.float32]:
        """Return the mean of the token vectors of `text`, normalized to unit length."""
        encoding = self._tokenizer.encode(text, padding=None, truncation=None)
        ids = np.array([encoding.ids[:_MAX_TOKENS]], np.int64)
        mask, types = np.ones_like(ids), np.zeros_like(ids)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
        mean = self._session.run(None, inputs)[0][0].mean(axis=0)
        return np.asarray(mean / np.linalg.norm(mean), np.float32)
