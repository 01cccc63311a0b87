"""`whatwhere simulate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from whatwhere.commands.console import say
from whatwhere.errors import WhatwhereError

ROOM_CLIPS = 500
OBJECT = "mug"


@dataclass(frozen=True)
class Simulate:
    """Write clips of a built-in world, with camera poses and, but for `table`, ground truth."""

    world: Positional[Literal["rooms", "dim-rooms", "single", "table"]]
    """Which world. `single` goes all round one object, with masks; `table` orbits one on a table, with none."""
    out: Path
    """A new or empty folder, which gets one folder for each clip."""
    clips: int | None = None
    """How many clips: by default 500 of the rooms, or 1 of an object."""
    seed: int = 0
    """Different seeds never share a scene."""
    textures: Path | None = None
    """A folder of images to use as patterns."""
    object: str | None = None
    """For `single` and `table`: tea-box, coffee-box, mug (the default), can, ball, house, bookend or cone."""

    def run(self) -> int:
        from whatwhere.sim.simulate import simulate, simulate_object

        if self.world == "single" or self.world == "table":
            clips, name = 1 if self.clips is None else self.clips, OBJECT if self.object is None else self.object
            simulate_object(self.world, self.out, name, clips=clips, seed=self.seed, textures=self.textures)
        elif self.object is not None:
            raise WhatwhereError(f"--object is for the worlds single and table, not {self.world}.")
        else:
            clips = ROOM_CLIPS if self.clips is None else self.clips
            simulate(self.world, self.out, clips=clips, seed=self.seed, textures=self.textures)
        say(f"Wrote {clips} {'clip' if clips == 1 else 'clips'} to {self.out}.")
        return 0
