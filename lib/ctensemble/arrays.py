"""Named arrays with a JSON note, in safetensors files: no pickle anywhere."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ctensemble.files import write

Arrays = dict[str, np.ndarray]


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray], note: Any = None) -> None:
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    write(path, save(contiguous, metadata={"note": json.dumps(note)}))


def load_arrays(path: Path) -> Arrays:
    with safe_open(path, "np") as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def cached_note(path: Path) -> Any:
    """The note of a cache file, which is marked as used; None if the file is absent or cut short."""
    try:
        with safe_open(path, "np") as file:
            note = json.loads(file.metadata()["note"])
    except (FileNotFoundError, SafetensorError):
        return None
    path.touch()
    return note
