"""Fixtures for tests that you add to suites/ go here. The plugin gives `assistant` and the rest."""

# `pytest .` makes a run of all that it collects, and these hold no checks of an app.
collect_ignore = ["benchmarks", "src", "support", "tests"]
