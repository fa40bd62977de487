"""Weights in files: a fit's own, and pretrained ones in PyTorch's layout."""

import os
from functools import cache
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from ctensemble.errors import InputError
from ctensemble.models.device import Model
from ctensemble.progress import DownloadBar
from ctensemble.storage.arrays import load_arrays, save_arrays
from ctensemble.storage.files import digest

Weights = dict[str, list[np.ndarray]]  # for each layer, in Keras's order

TENSORS = ("weight", "bias", "running_mean", "running_var", "lambda1", "cls_token", "position_embeddings")
AXES = {"Conv2D": (2, 3, 1, 0), "DepthwiseConv2D": (2, 3, 0, 1), "Dense": (1, 0)}


def pretrained_file(name: str, repository: str) -> Path:
    """From the folder in CTENSEMBLE_WEIGHTS, or else from the hub."""
    own = Path(os.environ.get("CTENSEMBLE_WEIGHTS", "")) / f"{name}.safetensors"
    return own if "CTENSEMBLE_WEIGHTS" in os.environ and own.exists() else _download(name, repository)


@cache
def _download(name: str, repository: str) -> Path:
    import huggingface_hub as hub

    hub.logging.set_verbosity_error()
    known = hub.try_to_load_from_cache(repository, "model.safetensors")
    try:
        if isinstance(known, str):
            return Path(known)
        return Path(hub.hf_hub_download(repository, "model.safetensors", tqdm_class=DownloadBar))
    except Exception as error:  # the hub's client raises its own errors and those of its HTTP library
        raise InputError(
            f"The weights of {name} could not be fetched from huggingface.co/{repository} ({type(error).__name__}). "
            f"Leave it out of the `members` parameter, or save its model.safetensors as {name}.safetensors in a "
            "folder and name that folder in CTENSEMBLE_WEIGHTS."
        ) from error


def load_pretrained(model: Model, path: Path) -> None:
    try:
        with safe_open(path, "np") as file:
            held = set(file.keys())
            for layer in (layer for layer in model.layers if layer.weights):
                tensors = [file.get_tensor(key) for tensor in TENSORS if (key := f"{layer.name}.{tensor}") in held]
                if not tensors:
                    raise InputError(f"{path} is not a weight file of {model.name}: it has nothing for {layer.name}.")
                layer.set_weights(
                    [tensors[0].transpose(AXES.get(type(layer).__name__, range(tensors[0].ndim))), *tensors[1:]]
                )
    except SafetensorError as error:
        raise InputError(f"The weights of {model.name} in {path} are damaged: {error}. Delete the file.") from error


def weights_digest(weights: Weights) -> str:
    return digest(list(weights), *(array.tobytes() for arrays in weights.values() for array in arrays))


def save_weights(path: Path, weights: Weights, note: object = None) -> None:
    flat = {f"{name}/{index:05}": array for name, arrays in weights.items() for index, array in enumerate(arrays)}
    save_arrays(path, flat, note)


def load_weights(path: Path) -> Weights:
    weights: Weights = {}
    for key, array in sorted(load_arrays(path).items()):
        weights.setdefault(key.rpartition("/")[0], []).append(array)
    return weights
