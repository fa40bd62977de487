"""Ensemble deep learning on chest CT. Names are imported on first use, so that importing this is instant."""

from importlib import import_module
from typing import Any

_HOMES = {
    "InputError": "errors",
    "backbone": "models.build",
    "load_cohort": "data.load",
    "load_run": "runs.run",
    "predict": "inference.command",
    "read_scan": "data.read",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ctensemble' has no attribute '{name}'")
    return getattr(import_module(f"ctensemble.{_HOMES[name]}"), name)
