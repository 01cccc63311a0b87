"""Seeded procedural images that wrap at their edges, with features from a sixteenth to a third of their side."""

import colorsys
from collections.abc import Callable

import numpy as np
from jaxtyping import Float, UInt8

from whatwhere.errors import WhatwhereError
from whatwhere.render.scene import Colour

SIZE = 256
Y, X = (np.mgrid[:SIZE, :SIZE] + 0.5) / SIZE

Field = Float[np.ndarray, "size size"]  # A place along the pattern's three colours, from 0 to 1.


def random_colour(rng: np.random.Generator, value: tuple[float, float] = (0.35, 0.95)) -> Colour:
    """Any hue, from nearly grey to strong, with a brightness in the range `value`."""
    return colorsys.hsv_to_rgb(rng.random(), rng.uniform(0.15, 0.8), rng.uniform(*value))


def _noise(rng: np.random.Generator, cycles: float) -> Field:
    """Smooth noise of deviation 1, with most of its power near `cycles` to the side."""
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(SIZE, 1 / SIZE)] * 2))
    gain = frequency * np.exp(-((frequency / cycles) ** 2))
    noise = np.fft.ifft2(np.fft.fft2(rng.normal(size=(SIZE, SIZE))) * gain).real
    return noise / noise.std()


def _checks(rng: np.random.Generator) -> Field:
    count = rng.choice([6, 8])
    return (np.floor(X * count) + np.floor(Y * count)) % 2


def _stripes(rng: np.random.Generator) -> Field:
    across = X if rng.random() < 0.5 else X + Y
    return np.floor(across * 3 * rng.integers(3, 5)) % 3 / 2


def _bricks(rng: np.random.Generator) -> Field:
    rows, columns = 8, rng.integers(3, 5)
    course, up = np.divmod(Y * rows, 1)
    brick, along = np.divmod((X * columns + course / 2) % columns, 1)
    tones = rng.uniform(0, 0.55, (rows, columns))[course.astype(int), brick.astype(int)]
    return np.where((up < 0.22) | (along < 0.1), 1.0, tones)


def _dots(rng: np.random.Generator) -> Field:
    count = rng.integers(4, 7)
    inside = np.hypot(X * count % 1 - 0.5, Y * count % 1 - 0.5) < 0.32
    return inside * 1.0 if rng.random() < 0.5 else 1.0 - inside


def _plaid(rng: np.random.Generator) -> Field:
    count = rng.integers(3, 6)
    return (X * count % 1 < 0.45) / 2 + (Y * count % 1 < 0.45) / 2


def _zigzag(rng: np.random.Generator) -> Field:
    return np.floor(Y * 8 + 3 * np.abs(X * rng.integers(3, 5) % 1 - 0.5)) % 2


def _clouds(rng: np.random.Generator) -> Field:
    return np.clip(0.5 + 0.25 * _noise(rng, 4) + 0.15 * _noise(rng, 9), 0, 1)


def _blotches(rng: np.random.Generator) -> Field:
    return np.digitize(_noise(rng, rng.uniform(4, 6)), [-0.45, 0.45]) / 2


def _cells(rng: np.random.Generator) -> Field:
    sites = rng.random((rng.integers(40, 70), 2, 1, 1))
    offsets = (np.stack([X, Y]) - sites + 0.5) % 1 - 0.5
    return rng.random(len(sites))[(offsets**2).sum(axis=1).argmin(axis=0)]


def _marble(rng: np.random.Generator) -> Field:
    return 0.5 + 0.5 * np.sin(2 * np.pi * (3 * X + 2 * Y) + 2.2 * _noise(rng, 3))


_FIELDS: dict[str, Callable[[np.random.Generator], Field]] = {
    "checks": _checks,
    "stripes": _stripes,
    "bricks": _bricks,
    "dots": _dots,
    "plaid": _plaid,
    "zigzag": _zigzag,
    "clouds": _clouds,
    "blotches": _blotches,
    "cells": _cells,
    "marble": _marble,
}
PATTERNS = tuple(_FIELDS)


def pattern(name: str, rng: np.random.Generator) -> UInt8[np.ndarray, "size size 3"]:
    """One of `PATTERNS`, in a dark, a middling and a light colour."""
    if name not in PATTERNS:
        raise WhatwhereError(f"There is no pattern {name!r}. The patterns are {', '.join(PATTERNS)}.")
    colours = np.array([random_colour(rng, value) for value in ((0.25, 0.5), (0.5, 0.75), (0.75, 0.95))])
    field = _FIELDS[name](rng)
    channels = [np.interp(field, [0, 0.5, 1], channel) for channel in colours.T]
    return (np.stack(channels, axis=-1) * 255).round().astype(np.uint8)
