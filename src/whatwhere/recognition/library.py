"""The objects that whatwhere knows: a folder with one column for each."""

import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recognition.agent import Agent
from whatwhere.recognition.belief import Belief, Pose
from whatwhere.recognition.capture.lesson import Lesson
from whatwhere.recognition.inputs import ImageLike, PoseLike
from whatwhere.recognition.recipes import RECIPES, Ensemble, RecipeName, recipe_module
from whatwhere.recognition.sheet import contact_sheet
from whatwhere.recognition.shelf import SHEET, Shelf, Stamp
from whatwhere.recognition.sources import Source, default_name, lesson_from
from whatwhere.recordings.images import write_image
from whatwhere.render.mesh_files import Units
from whatwhere.training.model_folder import read_config

CLOSING_SHARE = 0.05  # Of the time, kept for the contact sheet...
CLOSING_SECONDS = 3.0  # ...but no more than this.
LEAST_SHARE = 0.1  # Of the time, which a column gets even if reading its source has used up the rest.


@dataclass(frozen=True, eq=False)
class Entry:
    """One object of a library."""

    name: str
    folder: Path
    recipe: str
    size: Float[np.ndarray, "3"]
    """The sides of its bounding box."""
    T_world_object: Pose
    """Where it stood in its recording. The identity for a mesh."""

    @property
    def sheet(self) -> Path:
        """A picture of what it was taught from, beside what it imagines."""
        return self.folder / SHEET


@dataclass(frozen=True, eq=False)
class Taught(Entry):
    """An object just added."""

    seconds: float
    lesson: Lesson


class Library:
    """Teaching one object changes no other. Several processes may use and change one library at once."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser()
        if self.folder.is_file():
            raise WhatwhereError(f"A library is a folder, but {self.folder} is a file.")
        self._shelf = Shelf(self.folder.absolute())
        self._cached: tuple[dict[str, Stamp], Ensemble] | None = None
        self._columns: dict[tuple[Path, Stamp | None], Any] = {}

    @property
    def names(self) -> list[str]:
        """Of the objects now in the folder, sorted."""
        return list(self._shelf.columns())

    def entry(self, name: str) -> Entry:
        """What is stored about one object."""
        return self._entry(name, self._shelf.find(name))

    def teach(
        self,
        source: Source,
        name: str | None = None,
        *,
        recipe: RecipeName = "fast",
        seconds: float = 60.0,
        box: Sequence[float] | None = None,
        box_frame: str | int | None = None,
        units: Units | None = None,
        seed: int = 0,
        overwrite: bool = False,
        check: bool = True,
        quiet: bool = True,
    ) -> Taught:
        """Add an object from a mesh file, a recording, a built-in object's name or a mesh's parts, within `seconds`.

        `box` (x, y, width, height) marks the object in the frame `box_frame` of a recording. `units` are a mesh's.
        A recording whose images contradict its poses is refused, unless `check` is false.
        """
        started = time.monotonic()
        if not 0 < seconds < math.inf or seed < 0:
            raise WhatwhereError(f"The seconds must be positive and the seed not negative, not {seconds} and {seed}.")
        name = default_name(source) if name is None else name
        column = recipe_module(recipe, "column")
        self._place_for(name, recipe, overwrite)
        lesson = lesson_from(source, box=box, box_frame=box_frame, units=units, check=check)
        with self._shelf.draft() as draft:
            left = seconds - (time.monotonic() - started) - min(CLOSING_SHARE * seconds, CLOSING_SECONDS)
            column.teach(lesson, draft, seconds=max(left, LEAST_SHARE * seconds), seed=seed, quiet=quiet)
            # Drawing from the saved files also shows that they load.
            alone = recipe_module(recipe, "inference").Ensemble({name: column.load(draft)})
            write_image(draft / SHEET, contact_sheet(lesson, alone.begin(seed)))
            with self._shelf.locked():
                place = self._place_for(name, recipe, overwrite)
                self._shelf.put(draft, place)
                entry = self._entry(name, place)
        return Taught(**vars(entry), seconds=time.monotonic() - started, lesson=lesson)

    def rename(self, old: str, new: str) -> None:
        """Change an object's name, and none of its files."""
        self._shelf.find(old)
        if new != old:
            with self._shelf.locked():
                self._shelf.find(old).rename(self._shelf.place_for(new, overwrite=False))

    def remove(self, name: str) -> None:
        """Delete an object's folder."""
        self._shelf.find(name)  # A wrong name or folder leaves no trace.
        with self._shelf.locked():
            self._shelf.discard(self._shelf.find(name))

    def recognize(
        self,
        image: ImageLike,
        camera: Camera | None = None,
        T_world_camera: PoseLike | None = None,
        mask: ImageLike | None = None,
    ) -> Belief:
        """Name and pose the likeliest object from one look. An `Agent` adds up several."""
        return Agent(self).observe(image, camera, T_world_camera, mask)

    def ensemble(self) -> Ensemble:
        """The columns as they are on disk now. Only those that have changed are read again."""
        while True:
            stamps = self._shelf.stamps()
            if (cached := self._cached) is not None and cached[0] == stamps:
                return cached[1]
            try:
                self._cached = stamps, self._load(stamps)
            except WhatwhereError:
                if self._shelf.stamps() == stamps:  # Else another process changed the library meanwhile.
                    raise

    def _load(self, stamps: dict[str, Stamp]) -> Ensemble:
        entries = [self._entry(name, folder) for name, folder in self._shelf.columns().items()]
        if not entries:
            fault = "has no objects" if self.folder.exists() else "does not exist"
            raise WhatwhereError(f"The library {self.folder} {fault}. Add an object with `whatwhere teach`.")
        for entry in entries:
            self._refuse_mixing(entries[0], entry.name, entry.recipe)
        columns = {}
        for entry in entries:
            key = entry.folder, stamps.get(str(entry.folder))
            try:
                columns[key] = self._columns.get(key) or recipe_module(entry.recipe, "column").load(entry.folder)
            except (WhatwhereError, KeyError, TypeError, ValueError, RuntimeError, OSError) as error:
                raise self._damaged(entry.name, error) from error
        self._columns = columns
        by_name = {entry.name: column for entry, column in zip(entries, columns.values(), strict=True)}
        return recipe_module(entries[0].recipe, "inference").Ensemble(by_name)

    def _entry(self, name: str, folder: Path) -> Entry:
        try:
            config = read_config(folder)
            if config["recipe"] not in RECIPES:
                raise WhatwhereError(f"Its recipe {config['recipe']!r} is not one of: {', '.join(RECIPES)}.")
            size, pose = np.array(config["size"], float), np.array(config["T_world_object"], float)
            return Entry(name, folder, config["recipe"], size.reshape(3), pose.reshape(4, 4))
        except (WhatwhereError, KeyError, TypeError, ValueError) as error:
            raise self._damaged(name, error) from error

    def _place_for(self, name: str, recipe: str, overwrite: bool) -> Path:
        place = self._shelf.place_for(name, overwrite=overwrite)
        others = []
        for other, folder in self._shelf.columns().items():
            if other != name:
                with suppress(WhatwhereError):  # A damaged object does not stop another from being taught.
                    others.append(self._entry(other, folder))
        for entry in others:
            self._refuse_mixing(entry, name, recipe)
        return place

    def _refuse_mixing(self, entry: Entry, name: str, recipe: str) -> None:
        if entry.recipe != recipe:
            raise WhatwhereError(
                f"A library holds one recipe, but in {self.folder} {entry.name!r} has the {entry.recipe} recipe and "
                f"{name!r} the {recipe} recipe. Keep a library for each."
            )

    def _damaged(self, name: str, error: Exception) -> WhatwhereError:
        cause = error if isinstance(error, WhatwhereError) else f"Its files are damaged ({error!r})."
        return WhatwhereError(
            f"Cannot load {name!r} from {self.folder}: {cause} Teach it again with --overwrite, or remove it."
        )
