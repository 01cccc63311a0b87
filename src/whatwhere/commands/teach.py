"""`whatwhere teach`."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from whatwhere.commands.console import say
from whatwhere.commands.reading import AS_STORED, ReadingOptions, open_recording
from whatwhere.errors import WhatwhereError

OUTSIDE_SECONDS = 2.0  # Python's own start and exit, which no clock in here sees.
LEAST_SHARE = 0.1  # Of the seconds, which teaching gets however slow the start was.


@dataclass(frozen=True)
class Teach:
    """Add one object to a library, from a mesh or from posed photographs."""

    source: Positional[Path]
    """A mesh (OBJ, PLY, STL or GLB), a recording with or without masks, or a built-in object such as mug."""
    library: Path
    """The library's folder, which is made if need be."""
    name: str = ""
    """Any text. The default is the source's name without its extension."""
    recipe: Literal["fast", "paper"] = "fast"
    """A library holds objects of one recipe."""
    seconds: float = 60.0
    """The time for the whole command. The fast recipe stops sooner."""
    box: tuple[float, float, float, float] | None = None
    """X Y WIDTH HEIGHT, in pixels, of the object in one frame of a recording."""
    box_frame: str | None = None
    """That frame's name or number. The default is the first."""
    units: Literal["m", "cm", "mm", "in"] | None = None
    """Of a mesh's numbers. The default is metres, if that gives a plausible size."""
    seed: int = 0
    """For every random choice."""
    overwrite: bool = False
    """Replace an object of the same name, which stays until the new one is complete."""
    no_check: bool = False
    """Go on even if a recording's images contradict its poses."""
    json: bool = False
    """Print one JSON object."""
    reading: ReadingOptions = AS_STORED

    def run(self) -> int:
        started = time.monotonic()  # Before the imports, which take seconds.
        if not self.seconds > 0:
            raise WhatwhereError(f"--seconds must be positive, not {self.seconds}.")
        from whatwhere.commands.objects import entry_json, shown, size_text
        from whatwhere.recognition.library import Library
        from whatwhere.recognition.sources import default_name
        from whatwhere.render.mesh_files import MESH_SUFFIXES

        path = self.source.expanduser()
        recorded = path.is_dir() or (path.exists() and path.suffix.lower() not in MESH_SUFFIXES)
        if not recorded and self.reading != AS_STORED:
            raise WhatwhereError(f"The reading options are for a recording, and {self.source} is not one.")
        source = open_recording(path, self.reading) if recorded else self.source
        left = self.seconds - (time.monotonic() - started) - OUTSIDE_SECONDS
        taught = Library(self.library).teach(
            source,
            self.name or default_name(self.source),
            recipe=self.recipe,
            seconds=max(left, LEAST_SHARE * self.seconds),
            box=self.box,
            box_frame=self.box_frame,
            units=self.units,
            seed=self.seed,
            overwrite=self.overwrite,
            check=not self.no_check,
            quiet=False,
        )
        seconds = time.monotonic() - started
        if self.json:
            print(json.dumps(entry_json(taught) | {"seconds": round(seconds, 1)}))
        else:
            rows = (" ".join(f"{value:10.4f}" for value in row) for row in taught.T_world_object)
            print(f"name: {shown(taught.name)}", f"size: {size_text(taught.size)}", "T_world_object:", *rows, sep="\n")
        say(f"Taught in {seconds:.0f} s. To see what it learned, open {taught.sheet}")
        if seconds > self.seconds:
            say("That is over --seconds, because starting, reading the source and compiling cannot be cut short.")
        return 0
