"""The phantom: a seeded cohort of synthetic patients from two sites."""

from dataclasses import asdict, dataclass
from functools import lru_cache, partial

import numpy as np
from scipy import ndimage

from ctensemble.readers.scan import Scan, from_array
from ctensemble.sources.anatomy import Chest, Slice
from ctensemble.sources.source import Entry, Source
from ctensemble.storage.files import code_digest, digest

DISEASES = {"COVID": "patchy", "non-COVID": "", "pneumonia": "lobar"}
SCANNERS = {"north": (0.5, 32, 0), "south": (0.9, 14, 45)}  # blur in px, noise and offset in HU


@dataclass(frozen=True)
class Phantom:
    """Without `lesions`, labels fall on patients at random, so an honest score is chance."""

    patients: int = 100
    slices: int = 3
    classes: int = 2
    lesions: bool = True
    seed: int = 0

    def label(self, patient: int) -> str:
        return list(DISEASES)[patient % self.classes]

    def site(self, patient: int) -> str:
        return list(SCANNERS)[patient // self.classes % 2]

    def image(self, patient: int, index: int) -> str:
        return f"{self.site(patient)}/p{patient:03}/slice{index}"

    @lru_cache(maxsize=8)  # noqa: B019 - a phantom is five numbers
    def patient(self, patient: int) -> list[Slice]:
        random = np.random.default_rng([self.seed, patient])
        chest, start, severity = Chest(random), random.uniform(0.2, 0.55), random.uniform(0.8, 1.7)
        disease = DISEASES[self.label(patient)] if self.lesions else ""
        blur, noise, offset = SCANNERS[self.site(patient)]
        slices = []
        for level in np.linspace(start, start + 0.1, self.slices):
            clean = chest.draw(float(level), random, disease, severity)
            scanned = ndimage.gaussian_filter(clean.hounsfield, blur) + random.normal(offset, noise, clean.lungs.shape)
            slices.append(Slice(scanned.round().astype(np.int16), clean.lungs, clean.lesions))
        return slices

    def truth(self, image: str) -> Slice:
        """The slice that a cohort names `image`, with its masks."""
        patient, index = image.split("/")[-2:]
        return self.patient(int(patient.removeprefix("p")))[int(index.removeprefix("slice"))]


def phantom_source(phantom: Phantom | None = None) -> Source:
    phantom = phantom or Phantom()
    content = digest(asdict(phantom), code_digest("sources/anatomy.py", "sources/phantom.py"))

    def read(image: str) -> Scan:
        return from_array(phantom.truth(image).hounsfield[None], "phantom")

    source = Source("phantom", known_as="phantom")
    for patient in range(phantom.patients):
        for image in (phantom.image(patient, index) for index in range(phantom.slices)):
            facts = phantom.label(patient), f"p{patient:03}", phantom.site(patient)
            source.entries.append(Entry(image, partial(read, image), (), content + image, *facts))
    return source
