"""A network's frozen part at work, and its outputs as records to keep."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import ml_dtypes
import numpy as np

from ctensemble.models.build import build, pixel_input
from ctensemble.models.converted import Converted
from ctensemble.models.device import device
from ctensemble.models.network import Network
from ctensemble.models.weights import Weights
from ctensemble.progress import announce

LEAST_BATCH, MOST_BATCH = 16, 256
BYTES_FOR_A_PIXEL = 1000  # while a picture passes; VGG's first layers, the widest, take about half that
ROUNDED_FROM = 16  # positions in a map; with fewer, its channels' ranges would take what the rounding saves


def precision_for(network: Network) -> str:
    return device().precision if network.reduced else "float32"


def batch_for(network: Network) -> int:
    """The pictures that are scored at once: a power of two that takes at most a quarter of a GPU."""
    room = device().memory / 4 / (BYTES_FOR_A_PIXEL * network.size**2)
    return 2 ** int(np.log2(np.clip(room, LEAST_BATCH, MOST_BATCH)))


def fed(tensors: list[np.ndarray]) -> list[np.ndarray]:
    return [tensor.astype(np.float32) if tensor.dtype == np.uint8 else tensor for tensor in tensors]


def batches(count: int, size: int) -> Iterator[tuple[np.ndarray, int]]:
    """Positions and how many of them are new. The last batch wraps round, so that only one shape is compiled."""
    for start in range(0, count, size):
        yield np.arange(start, start + size) % count, min(size, count - start)


def is_rounded(network: Network, shape: tuple) -> bool:
    """Whether one picture's tensor of this shape is kept in 8 bits."""
    is_map = len(shape) == 3 and shape[0] * shape[1] >= ROUNDED_FROM
    return is_map and network.reduced and bool(network.frozen) and device().rounds


class Trunk:
    """From pixels to the tensors that cross the cut: the pixels themselves where nothing is frozen."""

    def __init__(self, network: Network, weights: Weights) -> None:
        self.network, self._weights = network, weights

    def __call__(self, pixels: np.ndarray) -> list[np.ndarray]:
        return self._forward(pixels) if self.network.frozen else [pixels[..., None]]

    @cached_property
    def _forward(self) -> Callable[[np.ndarray], list[np.ndarray]]:
        network = self.network
        if device().openvino and network.reduced:
            try:
                return Converted(network, self._weights, precision_for(network))
            except Exception as error:  # OpenVINO and TensorFlow each raise their own
                announce(f"OpenVINO cannot run these frozen layers ({type(error).__name__}), so Keras does.")
        model = build(network, pixel_input(network), network.cut, self._weights, precision_for(network))
        model.jit_compile = device().compiles

        def forward(pixels: np.ndarray) -> list[np.ndarray]:
            parts = []
            for positions, new in batches(len(pixels), batch_for(network)):
                tensors = model.predict_on_batch(fed([pixels[positions, ..., None]]))
                parts.append([tensor[:new] for tensor in (tensors if isinstance(tensors, list) else [tensors])])
            return [np.concatenate(tensors) for tensors in zip(*parts, strict=True)]

        return forward

    def records(self, keys: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """One for each picture. NumPy's files have no bfloat16, so its bits are kept as integers."""
        fields = {"key": keys}
        for at, tensor in enumerate(self(pixels)):
            if is_rounded(self.network, tensor.shape[1:]) and tensor.dtype.kind not in "iub":
                tensor, fields[f"range{at}"] = map(np.stack, zip(*map(_rounded, tensor), strict=True))
            fields[f"tensor{at}"] = tensor
        fields = {name: x.view(np.uint16) if x.dtype == ml_dtypes.bfloat16 else x for name, x in fields.items()}
        kind = [(name, x.dtype, x.shape[1:]) for name, x in fields.items()]
        return np.rec.fromarrays(list(fields.values()), dtype=kind).view(np.ndarray)


def _rounded(feature_map: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """256 levels between each channel's ends, which are as fine as bfloat16 is at the channel's largest value."""
    values = feature_map.astype(np.float32)
    ends = np.stack([values.min((0, 1)), values.max((0, 1))]).astype(ml_dtypes.bfloat16)
    low, high = ends.astype(np.float32)
    with np.errstate(invalid="ignore"):  # what is not finite stays so, in the ends
        values -= low
        values *= 255 / np.maximum(high - low, 1e-30)
        return np.rint(values.clip(0, 255, out=values), out=values).astype(np.uint8), ends


def tensor_in(record: np.void, at: int) -> np.ndarray:
    tensor = record[f"tensor{at}"]
    if f"range{at}" not in (record.dtype.names or ()):
        return tensor.view(ml_dtypes.bfloat16) if tensor.dtype == np.uint16 else tensor
    low, high = record[f"range{at}"].view(ml_dtypes.bfloat16).astype(np.float32)
    values = tensor.astype(np.float32)
    values *= (high - low) / 255
    values += low
    return values


def tensors_in(records: Sequence[np.void] | np.ndarray) -> list[np.ndarray]:
    count = sum(name.startswith("tensor") for name in records[0].dtype.names or ())
    return [np.stack([tensor_in(record, at) for record in records]) for at in range(count)]
