"""Write `tests/dinov2.npz`: what `transformers` makes of a drawn picture. It needs that package and PyTorch."""

from pathlib import Path

import numpy as np
import torch
from transformers import Dinov2Model

SIZES = (98, 308)
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def picture(size: int) -> np.ndarray:
    down, across = np.indices((size, size)) / size
    return (128 + 90 * np.sin(40 * down * across) + 35 * np.cos(9 * across)).astype(np.uint8)


found = {}
for name in "small", "base":
    model = Dinov2Model.from_pretrained(f"facebook/dinov2-{name}").eval()
    for size in SIZES:
        colour = (picture(size)[..., None] / 255 - MEAN) / DEVIATION
        with torch.no_grad():
            tokens = model(torch.tensor(colour, dtype=torch.float32).permute(2, 0, 1)[None]).last_hidden_state
        found[f"picture_{size}"] = picture(size)
        found[f"dinov2_{name}_{size}"] = tokens[0, 1:, ::32].numpy()  # every patch, and a few of its channels
np.savez_compressed(Path(__file__).parents[1] / "tests" / "dinov2.npz", **found)
