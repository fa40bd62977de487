"""Drawing one synthetic chest slice in Hounsfield units, with its true lung and lesion masks."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

SIZE = 128


@dataclass(frozen=True)
class Slice:
    hounsfield: np.ndarray
    lungs: np.ndarray
    lesions: np.ndarray


def texture(random: np.random.Generator, cells: int) -> np.ndarray:
    """Smooth noise of about unit spread, with `cells` bumps to a side."""
    coarse = Image.fromarray(random.standard_normal((cells, cells), np.float32))
    return np.asarray(coarse.resize((SIZE, SIZE), Image.Resampling.BICUBIC))


class Chest:
    """One patient's anatomy. x runs to the patient's left and y to the back, both from -1 to 1."""

    def __init__(self, random: np.random.Generator) -> None:
        draw = random.uniform
        y, x = np.mgrid[-1 : 1 : SIZE * 1j, -1 : 1 : SIZE * 1j].astype(np.float32)
        self.frame_y = y
        turn = draw(-0.1, 0.1)
        self.x = x * np.cos(turn) - y * np.sin(turn) + draw(-0.05, 0.05) + 0.018 * texture(random, 5)
        self.y = x * np.sin(turn) + y * np.cos(turn) + draw(-0.06, 0.06) + 0.018 * texture(random, 5)
        self.width, self.depth = draw(0.78, 0.98), draw(0.54, 0.74)
        self.cavity = draw(0.62, 0.82), draw(0.62, 0.8)
        self.squareness, self.fat = draw(2.1, 2.8), draw(0.03, 0.12)
        self.heart = draw(0.05, 0.25), draw(-0.45, -0.25), draw(0.34, 0.52), draw(0.42, 0.62)
        self.mediastinum, self.aeration = draw(0.1, 0.24), draw(-900, -740)
        self.ribs, self.vascularity = draw(0, 6.3), draw(0.6, 1.3)
        self.marbling, self.branches = texture(random, 14), texture(random, 13)

    def draw(self, level: float, random: np.random.Generator, disease: str = "", severity: float = 1.0) -> Slice:
        """`level` runs from the diaphragm (0) to the apex (1). `disease` is empty, `patchy` or `lobar`."""
        taper = float(np.sqrt(1 - (max(0.0, level - 0.4) / 0.63) ** 2))
        u = self.x / (self.width * self.cavity[0] * (0.2 + 0.8 * taper))
        v = (self.y - 0.1 * (1 - taper)) / (self.depth * self.cavity[1] * taper)
        radius = (abs(u) ** self.squareness + abs(v) ** self.squareness) ** (1 / self.squareness)
        image = self._wall(u, v, radius)
        lungs = self._lungs(image, u, v, radius, level, random)
        parenchyma = self._parenchyma(u, v, random)
        density = self._lesions(lungs, u, v, radius, random, disease, severity) * lungs
        parenchyma += density * (20 - parenchyma)
        image[lungs] = parenchyma[lungs]
        return Slice(image, lungs, density > 0.15)

    def _wall(self, u: np.ndarray, v: np.ndarray, radius: np.ndarray) -> np.ndarray:
        body = (abs(self.x / self.width) ** 2.5 + abs(self.y / self.depth) ** 2.5) ** 0.4
        image = np.full((SIZE, SIZE), -1000, np.float32)
        couch = self.frame_y - self.depth - 0.12 + 0.15 * self.x**2
        image[(abs(couch) < 0.012) | (abs(couch - 0.13) < 0.012)] = -250
        image[body < 1] = -100
        image[(body < 1 - self.fat) & (self.marbling > -0.8)] = 45
        image[(abs(radius - 1.09) < 0.045) & (np.sin(11 * np.arctan2(v, abs(u)) + self.ribs) > 0.2) & (body < 1)] = 600
        return image

    def _lungs(
        self,
        image: np.ndarray,
        u: np.ndarray,
        v: np.ndarray,
        radius: np.ndarray,
        level: float,
        random: np.random.Generator,
    ) -> np.ndarray:
        """Paint the organs between the lungs, and return what is left of the cavity."""

        def blob(across: float, down: float, width: float, height: float) -> np.ndarray:
            return ((u - across) / width) ** 2 + ((v - down) / height) ** 2 < 1

        fullness = float(np.clip(1.25 - 1.15 * level, 0.3, 1))
        heart = blob(self.heart[0] * fullness, self.heart[1], self.heart[2] * fullness, self.heart[3])
        spine, aorta = blob(0, 0.66, 0.19, 0.3), blob(0.2, 0.33, 0.12, 0.17)
        solid = heart | spine | aorta | (abs(u) < self.mediastinum * (1 - abs(v) ** 2) * (0.4 + level) + 0.025)
        solid |= (abs(u) < 0.14) & (v > 0.6)
        if level < 0.22:
            dome = np.sqrt(1 - level / 0.22)
            solid |= blob(-0.42, -0.18, 0.6 * dome, 0.9 * dome) | blob(0.5, -0.25, 0.5 * dome**2, 0.8 * dome**2)
        lungs = ndimage.gaussian_filter(((radius < 1) & ~solid).astype(np.float32), 1.6) > 0.52
        image[(radius < 1) & (self.marbling > 0.6)] = -70
        image[(radius < 1) & (self.marbling <= 0.6)] = 35
        image[heart | aorta] = random.uniform(35, 70)
        image[blob(0, 0.66, 0.16, 0.25) | (abs(u) < 0.04) & (v > 0.9) & (v < 1.25) | blob(0, -1.08, 0.12, 0.05)] = 380
        if level > 0.45:
            parted = 0.13 * float(np.clip((0.6 - level) / 0.15, 0, 1))
            airway = blob(-parted, 0.05, 0.06, 0.085) | blob(parted, 0.05, 0.06, 0.085)
            image[airway & ~lungs] = -990
        return lungs

    def _parenchyma(self, u: np.ndarray, v: np.ndarray, random: np.random.Generator) -> np.ndarray:
        central = np.exp(-((abs(u) - 0.3) ** 2 + v**2) / 0.3)
        lines = np.exp(-(((self.branches + 0.3 * texture(random, 13)) / 0.1) ** 2)) * (texture(random, 10) > 0.3)
        dots = np.clip(texture(random, 56) - 1.9 + central, 0, 1)
        vessels = np.clip(self.vascularity * (lines * central * 0.8 + dots), 0, 1)
        return (self.aeration + 45 * v) * (1 - vessels) + 30 * vessels

    def _lesions(
        self,
        lungs: np.ndarray,
        u: np.ndarray,
        v: np.ndarray,
        radius: np.ndarray,
        random: np.random.Generator,
        disease: str,
        severity: float,
    ) -> np.ndarray:
        """How far each pixel has gone from air to water: about 0.4 in ground glass, nearly 1 in consolidation."""
        density = np.zeros((SIZE, SIZE), np.float32)
        places = np.flatnonzero(lungs & (radius > 0.55))
        if not disease or not len(places):
            return density
        patchy, ragged = disease == "patchy", 1 + 0.22 * texture(random, 18)
        for place in random.choice(places, random.integers(2, 5) if patchy else 1):
            reach = severity * (random.uniform(0.17, 0.32) if patchy else random.uniform(0.35, 0.5))
            distance = np.hypot(u - u.flat[place], 0.75 * (v - v.flat[place])) * ragged / reach
            solid = not patchy or random.random() < 0.25
            peak = random.uniform(0.75, 0.95) if solid else random.uniform(0.35, 0.6)
            density = np.maximum(density, peak * np.clip((1 - distance) * (5 if solid else 3), 0, 1))
        return density * (1 - 0.5 * np.clip(texture(random, 48) - 0.7, 0, 1))  # air left in small bronchi
