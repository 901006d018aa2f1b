"""Read the Python examples of docs/api.md."""

import re

from support.environment import REPOSITORY_ROOT

PAGE = (REPOSITORY_ROOT / "docs" / "api.md").read_text(encoding="utf-8")
_BLOCKS = re.findall(r"^```python\n(?:# (\S+\.py)\n)?(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
FILES = {path: source for path, source in _BLOCKS if path}
"""The examples that start with a comment that names their file."""
SCRIPTS = [source for path, source in _BLOCKS if not path]
