"""benchlab: record, track and report slippage studies on a real or virtual bench."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Resolved on first use, so that the command line starts without loading NumPy, h5py or ONNX Runtime.
_HOMES = {
    "InputError": "errors",
    "RunError": "errors",
    "Study": "study",
    "Protocol": "study",
    "State": "study",
    "open_session": "recording",
    "Session": "recording",
    "Tracker": "tracking",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'benchlab' has no attribute {name!r}")
    return getattr(import_module(f"benchlab.{_HOMES[name]}"), name)
