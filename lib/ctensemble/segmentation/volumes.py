"""Lung masks for whole volumes, in their own grids."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np
from scipy import ndimage

from ctensemble.data.images import Images
from ctensemble.data.preprocess import stretch_mask
from ctensemble.readers.pictures import resize
from ctensemble.readers.scan import Scan
from ctensemble.readers.selection import lung_span, to_bytes
from ctensemble.segmentation.lungs import SPECK, to_masks
from ctensemble.training.results import Fit
from ctensemble.training.runner import apply_fits

MARGIN = 0.15  # of the span that shows lung: the thin tips reach that much further


def volume_masks(fit: Fit, readers: Sequence[Callable[[], Scan]], window: tuple[float, float]) -> Iterator[np.ndarray]:
    """A mask shaped like each scan's slices. Only one scan is held at full size at a time."""
    pictures: list[np.ndarray] = []
    layouts = []
    for read in readers:
        scan = read()
        span = lung_span(scan.count, scan.slices.__getitem__) if scan.hounsfield else range(scan.count)
        pictures += [resize(one, fit.network.size) for one in to_bytes(scan.slices, scan.hounsfield, window)]
        layouts.append((span, scan.slices.shape))
    chunks = apply_fits([fit], len(pictures), lambda _: Images.of(np.stack(pictures)))
    found = (mask for _, logits in chunks for mask in to_masks(logits))
    for span, (count, height, width) in layouts:
        yield np.stack(
            [stretch_mask(mask, height, width) for mask in in_chest(np.stack([*islice(found, count)]), span)]
        )


def in_chest(masks: np.ndarray, span: range) -> np.ndarray:
    """Slice by slice, bowel gas and the air beside the neck look like lung. In 3-D they lie apart from it."""
    margin, index = np.ceil(MARGIN * len(span)), np.arange(len(masks))[:, None, None]
    pieces, count = ndimage.label(masks & (index >= span.start - margin) & (index < span.stop + margin))
    sizes = np.bincount(pieces[span.start : span.stop].ravel(), minlength=count + 1)
    sizes[0] = 0
    return (sizes > SPECK * sizes.max())[pieces]
