"""Ensemble deep learning on chest CT. Names are imported on first use, so that importing this is instant."""

from importlib import import_module
from typing import Any

_NAMES = {
    "data.augment": "jitter with_copies",
    "data.lesions": "with_lesions",
    "data.load": "load_cohort",
    "ensembles": "CalibratedVote ChoquetIntegral DempsterShafer Ensemble MeanVote RankFusion add_ensemble",
    "errors": "InputError",
    "members": "fine_tuned",
    "models.backbones": "backbone",
    "protocols": "Plan split",
    "readers.read": "read_scan",
    "runs.run": "load_run",
    "script": "evaluate export predict save_run",
    "study": "Study",
    "training.cluster": "use_scheduler",
    "training.cross": "classify_features cross_predict extract_features train_detectors",
    "training.member": "Member Schedule",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ctensemble' has no attribute '{name}'")
    return getattr(import_module(f"ctensemble.{_HOMES[name]}"), name)
