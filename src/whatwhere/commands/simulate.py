"""`whatwhere simulate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from whatwhere.commands.console import say


@dataclass(frozen=True)
class Simulate:
    """Write clips of a built-in world, with camera poses and ground truth."""

    world: Positional[Literal["rooms", "dim-rooms"]]
    """Which world."""
    out: Path
    """A new or empty folder, which gets one folder for each clip."""
    clips: int = 500
    """How many clips."""
    seed: int = 0
    """Different seeds never share a scene."""
    textures: Path | None = None
    """A folder of images to use as patterns."""

    def run(self) -> int:
        from whatwhere.sim.simulate import simulate

        simulate(self.world, self.out, clips=self.clips, seed=self.seed, textures=self.textures)
        say(f"Wrote {self.clips} clips to {self.out}.")
        return 0
