"""Named arrays with a JSON note, in safetensors files: no pickle anywhere."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from ctensemble.errors import InputError
from ctensemble.storage.files import write

Arrays = dict[str, np.ndarray]


def to_bytes(arrays: Mapping[str, np.ndarray], note: Any = None) -> bytes:
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    return save(contiguous, metadata={"note": json.dumps(note)})


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray], note: Any = None) -> None:
    write(path, to_bytes(arrays, note))


def load_arrays(path: Path) -> Arrays:
    try:
        return load_file(path)
    except (FileNotFoundError, SafetensorError) as error:
        raise InputError(f"{path} is missing or damaged: {error}") from error


def cached_note(path: Path) -> Any:
    """The note of a cache file, which is marked as used; None if the file is absent or cut short."""
    try:
        with safe_open(path, "np") as file:
            note = json.loads(file.metadata()["note"])
    except (FileNotFoundError, SafetensorError):
        return None
    path.touch()
    return note
