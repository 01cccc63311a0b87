"""A column of the fast recipe: teaching it, and its files."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float

from whatwhere.errors import WhatwhereError
from whatwhere.recognition.belief import Pose
from whatwhere.recognition.capture.lesson import Lesson
from whatwhere.recognition.fast.shared import shared
from whatwhere.recognition.fast.surface import Surface
from whatwhere.recognition.fast.surfels import Surfels
from whatwhere.recognition.fast.templates import Templates
from whatwhere.recognition.fast.usual_errors import usual_errors
from whatwhere.recognition.fast.verifier import UsualErrors
from whatwhere.training.model_folder import read_config, read_tensors, save_tensors

RECIPE = "fast"


@dataclass(frozen=True, eq=False)
class Column:
    """All that is known of one object."""

    centre: Float[np.ndarray, "3"]
    size: Float[np.ndarray, "3"]
    surface: Surface
    templates: Templates
    usual: UsualErrors

    @classmethod
    def from_lesson(cls, lesson: Lesson) -> "Column":
        """Nothing is trained, so this takes seconds and has no random part."""
        surface = Surface.from_lesson(lesson)
        return cls(lesson.centre, lesson.size, surface, Templates.of(surface), usual_errors(surface, lesson))

    def object_pose(self, T_a_surface: Pose) -> Pose:
        """`T_a_object`."""
        T = T_a_surface.copy()
        T[:3, 3] -= T[:3, :3] @ self.centre
        return T


def teach(lesson: Lesson, folder: Path, *, seconds: float, seed: int = 0, quiet: bool = True) -> None:
    """Write a column. It needs neither the time, the seed nor the progress display that training would."""
    column = Column.from_lesson(lesson)
    arrays = {f"templates.{field.name}": getattr(column.templates, field.name) for field in fields(Templates)}
    arrays["directions"] = column.surface.directions
    for index, level in enumerate(column.surface.levels):
        arrays |= {f"{name}.{index}": getattr(level, name) for name in ("points", "areas", "palettes")}
    config = {
        "recipe": RECIPE,
        "centre": lesson.centre.tolist(),
        "size": lesson.size.tolist(),
        "T_world_object": lesson.T_world_object.tolist(),
        "spacings": [level.spacing for level in column.surface.levels],
        "usual_errors": column.usual._asdict(),
        "shared_networks": shared().fingerprint,
    }
    save_tensors(folder, config, {name: torch.from_numpy(array) for name, array in arrays.items()})


def load(folder: Path) -> Column:
    """Templates made with other shared networks are made again from the surface, in memory."""
    config = read_config(folder)
    arrays = {name: tensor.numpy() for name, tensor in read_tensors(folder).items()}
    try:
        centre, size = (np.array(config[key], np.float64).reshape(3) for key in ("centre", "size"))
        levels = tuple(
            Surfels(arrays[f"points.{index}"], arrays[f"areas.{index}"], float(spacing), arrays[f"palettes.{index}"])
            for index, spacing in enumerate(config["spacings"])
        )
        surface = Surface(levels, arrays["directions"])
        usual = UsualErrors(**{name: float(value) for name, value in config["usual_errors"].items()})
        if config["shared_networks"] != shared().fingerprint:
            return Column(centre, size, surface, Templates.of(surface), usual)
        templates = Templates(**{field.name: arrays[f"templates.{field.name}"] for field in fields(Templates)})
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise WhatwhereError(f"{folder} is damaged, or not a column of the {RECIPE} recipe: {error!r}.") from error
    return Column(centre, size, surface, templates, usual)
