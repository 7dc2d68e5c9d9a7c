"""A generated coast, with airplanes and boats to find and other things not to."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFilter

from rarebird.core.arrays import Floats, Pixels
from rarebird.core.boxes import to_corners
from rarebird.core.labels import Label, Labels

WIDTH, HEIGHT = 1600, 1120

_OVERSAMPLE = 2  # PIL draws without antialiasing
_APRON = (170, 150, 900, 960)
_SHORE = 1130
_SUN = np.array([3.0, 4.0])
_Colour = tuple[int, ...]


def _mirrored(*half: tuple[float, float]) -> Floats:
    return np.array([*half, *((x, -y) for x, y in reversed(half))])


# Outlines in a unit box, nose to the right.
_FUSELAGE = _mirrored((0.5, 0.01), (0.46, 0.04), (0.38, 0.055), (-0.3, 0.055), (-0.5, 0.015))
_WINGS = _mirrored((0.17, 0.03), (-0.13, 0.5), (-0.19, 0.5), (-0.07, 0.17), (-0.07, 0.03))
_TAIL = _mirrored((-0.35, 0.02), (-0.46, 0.19), (-0.5, 0.19), (-0.47, 0.02))
_ENGINE = np.array([(0.15, 0.15), (0.15, 0.21), (0.02, 0.21), (0.02, 0.15)])
_HULL = _mirrored((0.5, 0), (0.38, 0.3), (0.18, 0.5), (-0.42, 0.5), (-0.5, 0.38))
_SQUARE = _mirrored((0.5, 0.5), (-0.5, 0.5))
_DISC = np.array([(np.cos(a) / 2, np.sin(a) / 2) for a in np.linspace(0, 2 * np.pi, 24)])


class GeneratedScene(NamedTuple):
    pixels: Pixels
    truth: Labels


def generate_scene(name: str, seed: int) -> GeneratedScene:
    rng = np.random.default_rng(seed)
    painter = _Painter(rng)
    rows = []
    for x, y in painter.scatter(_APRON, count=26, clearance=46):
        length = rng.uniform(48, 84)
        box = np.array([x, y, length, length * rng.uniform(0.85, 0.97), rng.uniform(0, 2 * np.pi)])
        painter.airplane(box)
        rows.append(Label("airplane", to_corners(box[None]).ravel().tolist()))
    for x, y in painter.scatter((_SHORE + 50, 0, WIDTH, HEIGHT), count=20, clearance=50):
        length = rng.uniform(56, 96)
        box = np.array([x, y, length, length * rng.uniform(0.24, 0.32), rng.uniform(0, 2 * np.pi)])
        painter.boat(box)
        rows.append(Label("boat", to_corners(box[None]).ravel().tolist()))
    painter.clutter()
    return GeneratedScene(painter.photograph(), Labels.from_rows({name: rows}))


class _Painter:
    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._taken = np.empty((0, 3))  # x, y, clearance
        size = WIDTH * _OVERSAMPLE, HEIGHT * _OVERSAMPLE
        self._picture = Image.fromarray(self._ground()).resize(size)
        self._draw = ImageDraw.Draw(self._picture, "RGBA")
        left, top, right, bottom = _APRON
        for y in np.linspace(top, bottom, 7)[1:-1].tolist():
            self._fill(_SQUARE, [(left + right) / 2, y, right - left, 1.5, 0], (205, 180, 70, 170))
        for y in range(20, HEIGHT, 70):
            self._fill(_SQUARE, [75, y, 3, 34, 0], (225, 225, 220))

    def scatter(
        self, area: tuple[int, int, int, int], count: int, clearance: float
    ) -> Iterator[Floats]:
        """Up to `count` places in `area` that are clear of everything placed before."""
        low, high = np.add(area[:2], clearance), np.subtract(area[2:], clearance)
        goal = len(self._taken) + count
        for place in self._rng.uniform(low, high, (50 * count, 2)):
            gaps = np.hypot(*(self._taken[:, :2] - place).T) - self._taken[:, 2]
            if len(self._taken) < goal and (gaps > clearance).all():
                self._taken = np.vstack([self._taken, [*place, clearance]])
                yield place

    def airplane(self, box: Floats) -> None:
        paint = self._tint((232, 232, 235), 14)
        for outline in (_WINGS, _TAIL, _FUSELAGE):
            self._shadow(outline, box)
        for outline in (_ENGINE, _ENGINE * (1, -1)):
            self._fill(outline, box, self._tint((110, 115, 130), 50))
        self._fill(_WINGS, box, self._tint((200, 203, 208), 12))
        self._fill(_TAIL, box, paint)
        self._fill(_FUSELAGE, box, paint)

    def boat(self, box: Floats) -> None:
        self._shadow(_HULL, box)
        self._fill(_HULL, box, self._tint((205, 205, 205), 35))
        self._fill(_HULL * (0.9, 0.76), box, self._tint((140, 105, 90), 45))
        self._fill(_SQUARE * (0.2, 0.62) - (0.26, 0), box, (238, 238, 234))
        for along in (-0.04, 0.14):
            self._fill(_SQUARE * (0.13, 0.44) + (along, 0), box, self._tint((85, 90, 100), 25))

    def clutter(self) -> None:
        rng, verge = self._rng, (_APRON[2], 0, _SHORE - 50, HEIGHT)
        strips = [(130, 0, _APRON[2], _APRON[1]), (130, _APRON[3], _APRON[2], HEIGHT)]
        for area in (verge, *strips):
            for x, y in self.scatter(area, count=6, clearance=44):
                box = [x, y, rng.uniform(45, 76), rng.uniform(24, 42), rng.normal(0, 0.1)]
                outline, shaded = _SQUARE, _SQUARE * (1, 0.5) + (0, 0.25)
                if rng.random() < 0.35:  # a storage tank, not a shed
                    outline, shaded, box[2] = _DISC, _DISC * 0.8, box[3]
                self._shadow(outline, box)
                self._fill(outline, box, self._tint((185, 175, 170), 35))
                self._fill(shaded, box, (0, 0, 0, 30))
            for x, y in self.scatter(area, count=45, clearance=10):
                crown = [x, y, *rng.uniform(12, 22, 2), 0]
                self._shadow(_DISC, crown)
                self._fill(_DISC, crown, self._tint((52, 84, 46), 8))
        for x, y in self.scatter(_APRON, count=40, clearance=8):
            van = [x, y, 11, 5, rng.uniform(0, np.pi)]
            self._fill(_SQUARE, van, self._tint((170, 160, 140), 80))

    def photograph(self) -> Pixels:
        soft = self._picture.reduce(_OVERSAMPLE).filter(ImageFilter.GaussianBlur(0.5))
        grain = self._rng.normal(0, 2.5, (HEIGHT, WIDTH, 1))
        return (np.asarray(soft) + grain).clip(0, 255).astype(np.uint8)

    def _ground(self) -> Pixels:
        inland = _SHORE - np.arange(WIDTH)[None, :, None] + 16 * self._noise(220)
        ground = (104, 122, 78) + self._noise(120) * (9, 6, 5) + 3 * self._noise(8)
        ground = np.where(inland < 26, (196, 182, 146) + 4 * self._noise(6), ground)
        shallows = np.exp(np.minimum(inland, 0) / 60) * (40, 55, 35)
        ground = np.where(inland < 0, (30, 66, 92) + shallows + 2 * self._noise(5), ground)
        concrete = (146, 144, 139) + 5 * self._noise(70) + 2 * self._noise(6)
        left, top, right, bottom = _APRON
        for paved in (
            np.s_[top:bottom, left:right],
            np.s_[280:330, 100:left],
            np.s_[780:830, 100:left],
        ):
            ground[paved] = concrete[paved]
        ground[:, 35:115] = concrete[:, 35:115] - 65
        return ground.clip(0, 255).astype(np.uint8)

    def _noise(self, grain: int) -> Floats:
        coarse = self._rng.normal(size=(HEIGHT // grain + 2, WIDTH // grain + 2))
        smooth = Image.fromarray(coarse.astype(np.float32)).resize((WIDTH, HEIGHT))
        return np.asarray(smooth, dtype=np.float64)[..., None]

    def _tint(self, colour: _Colour, spread: int) -> _Colour:
        shift = self._rng.uniform(-spread, spread) + self._rng.uniform(-spread, spread, 3) / 2
        return tuple((colour + shift).clip(0, 255).astype(int).tolist())

    def _shadow(self, outline: Floats, box: ArrayLike) -> None:
        self._fill(outline, np.add(box, [*_SUN, 0, 0, 0]), (10, 15, 25, 110))

    def _fill(self, outline: Floats, box: ArrayLike, colour: _Colour) -> None:
        first, second, _, fourth = to_corners(np.array([box], dtype=np.float64))[0]
        points = first + (outline + 0.5) @ np.stack([second - first, fourth - first])
        self._draw.polygon((points * _OVERSAMPLE).ravel().tolist(), fill=colour)
