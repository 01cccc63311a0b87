"""The search with its sweeps on a device, beside the one that training uses, which keeps to the host."""

import time
from collections.abc import Callable
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.results import Figures
from whatwhere import Recording
from whatwhere.discovery.fast.teacher import Teacher
from whatwhere.discovery.model import SHIPPED_MODEL, load_model
from whatwhere.discovery.search import window
from whatwhere.discovery.survey import survey
from whatwhere.geometry.sweep import DARKEST_SHADOW, SUBPIXELS, UNSEEN, photometric_errors

LARGE = 50_000  # Guesses times pixels times depths. The still world's sweeps are larger.
FRAMES, TURN = 20, 4


class DeviceSweep:
    """`photometric_errors` in torch. A window's frames are copied to the device once."""

    def __init__(self, device: str, least: int = 0) -> None:
        self.device, self.least = device, least
        self._others: np.ndarray | None = None
        self._words = torch.empty(0)

    def __call__(self, *arguments: np.ndarray) -> np.ndarray:
        """Sweeps of fewer than `least` samples stay on the host."""
        reference, tolerance, others, steps, projections, pixels, inverse_depths, worse_side, shadow = arguments
        if len(projections) * inverse_depths.size < self.least:
            return photometric_errors(*arguments)
        if others is not self._others:
            self._others, self._words = others, torch.from_numpy(others.view(np.int32)).to(self.device)
        (columns, rows), (height, width) = pixels.T, others.shape[1:]
        own = np.column_stack([pixels + 0.5, reference[rows, columns], 3 * tolerance[rows, columns], inverse_depths])
        place, colours, limit, depths = self._on_device(own).split([2, 3, 1, inverse_depths.shape[1]], dim=1)
        used = np.flatnonzero(steps)
        a, b, c, d = self._on_device(projections[:, used])[..., None, None].unbind(3)
        x, y, z = (a * place[:, :1] + b * place[:, 1:] + c + d * depths).unbind(2)
        x, y = SUBPIXELS * x / z, SUBPIXELS * y / z
        inside = (z > 1e-3) & (x >= 0) & (x < width) & (y >= 0) & (y < height)
        frames = torch.from_numpy(used).to(self.device)[:, None, None]
        words = self._words.take(((frames * height + y.long()) * width + x.long()) * inside)
        found, colours = words[..., None].view(torch.uint8)[..., :3].float(), colours[:, None]
        dimming = (colours.sum(-1, keepdim=True) / (found.sum(-1, keepdim=True) + 0.1)).clamp(DARKEST_SHADOW, 1)
        lit, shaded = ((colours - each).abs().sum(-1) / limit for each in (found, dimming * found))
        errors = torch.minimum(lit, shaded + shadow).clamp(max=1) * inside
        split = int(np.count_nonzero(steps < 0))
        sides = [np.s_[:split], np.s_[split:]] if 0 < split < len(used) else [np.s_[:]]
        means = [(errors[:, side].sum(1) / inside[:, side].sum(1)).nan_to_num(UNSEEN) for side in sides]
        return (torch.minimum(means[0], means[-1]) + worse_side * (means[0] - means[-1]).abs()).numpy(force=True)

    def _on_device(self, values: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(values.astype(np.float32)).to(self.device)


def search_race(recording: Recording, device: str | None = None) -> Figures:
    """Guided lessons from the same frames, on one thread: on the host, and with all or the large sweeps on `device`.

    The sides take turns, and the first turn does not count.
    """
    config, network = load_model(SHIPPED_MODEL)
    found, threads = survey(recording, config.recipe.pixels), torch.get_num_threads()
    sweeps = {"host": photometric_errors}
    if device is not None:
        sweeps |= {"all": DeviceSweep(device), "large": DeviceSweep(device, LARGE)}
    teachers = {name: Teacher(replace(found, views=replace(found.views)), config.recipe.search, 0) for name in sweeps}
    whole, sweeping, objects = ({name: [] for name in sweeps} for _ in range(3))
    torch.set_num_threads(1)
    for first in range(0, TURN + FRAMES, TURN):
        for name, sweep in sweeps.items():
            with patch.object(window, "photometric_errors", _timed(sweep, sweeping[name] if first else [])):
                lessons = _timed(teachers[name].teach, whole[name] if first else [])(first, TURN, network)
            objects[name] += [lesson.masks > 0 for lesson in lessons]
    torch.set_num_threads(threads)
    host = np.array(objects["host"])
    return {
        name: {
            "frame_ms": 1000 * sum(whole[name]) / FRAMES,
            "sweeps_ms": 1000 * sum(sweeping[name]) / FRAMES,
            "sweeps": len(sweeping[name]) / FRAMES,
            "object_pixels_iou": float((host & objects[name]).sum() / max((host | objects[name]).sum(), 1)),
        }
        for name in sweeps
    }


def _timed(function: Callable, times: list[float]) -> Callable:
    def call(*arguments: object) -> object:
        started = time.perf_counter()
        result = function(*arguments)
        times.append(time.perf_counter() - started)
        return result

    return call
