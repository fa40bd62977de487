"""A fit's batches, many at a time and on the device before they are needed."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ctensemble.models.device import device, keras

Inputs = Callable[[np.ndarray], list[np.ndarray]]  # rows to the tensors that cross the cut
Examples = Any  # those tensors, the labels, and any weights

CHUNK_BYTES, MOST_STEPS = 2**24, 256
LEAST_ROOM, MOST_ROOM = 2**28, 2**32  # bytes


def room() -> int:
    """For a fit's examples on the device: a quarter of a GPU, but no more than the host should hold on their way."""
    return int(np.clip(device().memory // 4, LEAST_ROOM, MOST_ROOM))


def each(change: Callable[[Any], Any], examples: Examples) -> Examples:
    return keras.tree.map_structure(lambda part: None if part is None else change(part), examples)


class Feed:
    """Examples that fit stay on the device. Others are read by a second thread, one chunk ahead."""

    def __init__(self, inputs: Inputs, rows: np.ndarray, labels: np.ndarray, weights: list[float] | None) -> None:
        self._inputs, self._rows, self._labels, self._weights = inputs, rows, labels, weights
        self._row_bytes = sum(part.nbytes for part in keras.tree.flatten(self._read(np.arange(1))) if part is not None)
        fits = self._row_bytes * len(rows) <= room()
        self._held = each(keras.ops.convert_to_tensor, self._read(np.arange(len(rows)))) if fits else None

    def _read(self, places: np.ndarray) -> Examples:
        labels = self._labels[places].astype(np.int32)
        weights = np.take(self._weights, labels).astype(np.float32) if self._weights else None
        return self._inputs(self._rows[places]), labels, weights

    def _chunk(self, places: np.ndarray) -> Examples:
        if self._held:
            return each(lambda part: keras.ops.take(part, places.astype(np.int32), 0), self._held)
        read = self._read(places.ravel())
        return each(lambda part: keras.ops.convert_to_tensor(part.reshape(*places.shape, *part.shape[1:])), read)

    def chunks(self, order: np.ndarray, batch: int) -> Iterator[tuple[Examples, int]]:
        """Examples shaped (step, batch, ...), and how many of those steps count.

        The last batch wraps round and the last chunk is filled up, so that only one shape is compiled.
        """
        steps = np.resize(order, (-(-len(order) // batch), batch))
        size = int(np.clip(CHUNK_BYTES // (self._row_bytes * batch), 1, MOST_STEPS))
        parts = np.split(steps, range(size, len(steps), size))
        filled = [np.resize(part, (size, batch)) for part in parts]
        if self._held:
            yield from zip(map(self._chunk, filled), map(len, parts), strict=True)
            return
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(self._chunk, filled[0])
            for at, part in enumerate(parts, 1):
                chunk = coming.result()
                if at < len(parts):
                    coming = reader.submit(self._chunk, filled[at])
                yield chunk, len(part)
