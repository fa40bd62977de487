"""How alike two slices look, judged on their thumbnails."""

import numpy as np
from scipy import ndimage

BLOCK = 1024  # rows compared at once, which bounds memory


def unit_vectors(pictures: np.ndarray) -> np.ndarray:
    """Flattened so that a dot product is a correlation. A blank picture becomes zero, and resembles nothing."""
    flat = pictures.reshape(len(pictures), -1).astype(np.float32)
    flat -= flat.mean(1, keepdims=True)
    flat /= np.maximum(np.linalg.norm(flat, axis=1, keepdims=True), 1e-3)
    return flat


def coarse(thumbnails: np.ndarray, side: int) -> np.ndarray:
    step = thumbnails.shape[1] // side
    return thumbnails.reshape(len(thumbnails), side, step, side, step).mean((2, 4), dtype=np.float32)


def detail(pictures: np.ndarray) -> np.ndarray:
    """What is left without the broad shapes that all chests share."""
    pictures = pictures.astype(np.float32)
    return pictures - ndimage.gaussian_filter(pictures, (0, 1.5, 1.5))


def neighbours(vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of rows, each row with the `count` others that it correlates with most."""
    count, found = min(count, len(vectors) - 1), []
    for start in range(0, len(vectors), BLOCK):
        alike = vectors[start : start + BLOCK] @ vectors.T
        own, best = np.arange(len(alike)), []
        alike[own, start + own] = -2
        for _ in range(count):  # a few passes of argmax beat one partial sort
            best.append(alike.argmax(1))
            alike[own, best[-1]] = -2
        found.append(np.array(best, int).reshape(count, len(alike)).T)
    return np.repeat(np.arange(len(vectors)), count), np.concatenate(found).ravel()


def correlations(vectors: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    blocks = (slice(start, start + BLOCK) for start in range(0, len(first) + 1, BLOCK))
    return np.concatenate([np.einsum("ij,ij->i", vectors[first[block]], vectors[second[block]]) for block in blocks])
