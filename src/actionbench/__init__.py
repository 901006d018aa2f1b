"""Benchmarks and safety checks for on-device function-calling assistants on Android.

Every pytest session imports this package, so the exports in `__init__.pyi` are loaded lazily.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
