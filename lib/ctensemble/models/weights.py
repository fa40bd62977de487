"""Pretrained weights: fetching them, and turning PyTorch's layout into Keras's."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from ctensemble.arrays import Arrays, load_arrays, save_arrays
from ctensemble.errors import InputError
from ctensemble.files import file_digest
from ctensemble.models.backbones import backbone_graph, lookup
from ctensemble.models.graph import Node

Weights = dict[str, list[np.ndarray]]  # for each node, in the order of its Keras layer

TENSORS = ("weight", "bias", "running_mean", "running_var", "lambda1", "cls_token", "position_embeddings")
AXES = {"Conv2D": (2, 3, 1, 0), "DepthwiseConv2D": (2, 3, 0, 1), "Dense": (1, 0)}


def weight_file(name: str) -> Path | None:
    """The backbone's file, from the folder in CTENSEMBLE_WEIGHTS or else the hub. None for a stand-in."""
    repository = lookup(name).repository
    if repository is None:
        return None
    own = Path(os.environ.get("CTENSEMBLE_WEIGHTS", "")) / f"{name}.safetensors"
    return own if "CTENSEMBLE_WEIGHTS" in os.environ and own.exists() else _download(name, repository)


@cache
def _download(name: str, repository: str) -> Path:
    import huggingface_hub as hub

    hub.logging.set_verbosity_error()
    known = hub.try_to_load_from_cache(repository, "model.safetensors")
    try:
        return Path(known if isinstance(known, str) else hub.hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub's client raises its own errors and those of its HTTP library
        raise InputError(
            f"The weights of {name} could not be fetched from huggingface.co/{repository} ({type(error).__name__}). "
            f"Leave it out of the `members` parameter, or save its model.safetensors as {name}.safetensors in a "
            "folder and name that folder in CTENSEMBLE_WEIGHTS."
        ) from error


def weights_digest(name: str) -> str:
    path = weight_file(name)
    return _digest(path, path.stat().st_mtime_ns) if path else "none"


@cache
def _digest(path: Path, modified: int) -> str:
    return file_digest(path)


def pretrained(name: str, nodes: Sequence[Node]) -> Weights:
    """The pretrained weights of those nodes that belong to the backbone."""
    path = weight_file(name)
    if path is None:
        return {}
    own = {node.name for node in backbone_graph(name).nodes}
    weights: Weights = {}
    try:
        with safe_open(path, "np") as file:
            held = set(file.keys())
            for node in (node for node in nodes if node.name in own):
                tensors = [file.get_tensor(key) for tensor in TENSORS if (key := f"{node.name}.{tensor}") in held]
                if tensors and node.layer in AXES:
                    tensors[0] = tensors[0].transpose(AXES[node.layer])
                if tensors:
                    weights[node.name] = tensors
                elif node.layer in (*AXES, "BatchNormalization"):
                    raise InputError(f"{path} is not a weight file of {name}: it has nothing for {node.name}.")
    except SafetensorError as error:
        raise InputError(f"The weights of {name} in {path} are damaged: {error}. Delete the file.") from error
    return weights


def flatten(weights: Weights) -> Arrays:
    return {f"{name}/{index:05}": array for name, arrays in weights.items() for index, array in enumerate(arrays)}


def save_weights(path: Path, weights: Weights, note: object = None) -> None:
    save_arrays(path, flatten(weights), note)


def load_weights(path: Path) -> Weights:
    weights: Weights = {}
    for key, array in sorted(load_arrays(path).items()):
        weights.setdefault(key.rpartition("/")[0], []).append(array)
    return weights
