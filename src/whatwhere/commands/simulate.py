"""`whatwhere simulate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tyro.conf import Positional

from whatwhere.commands.console import counted, say
from whatwhere.errors import WhatwhereError

if TYPE_CHECKING:
    from whatwhere.sim.pushes import Objects

SHORT_CLIPS = 500
CLIPS = {"single": 1, "table": 1, "belt": 3}  # Of the worlds whose clips are long.
OBJECT = "mug"
PUSHED = "table --pushed"
WORLDS_OF_OPTIONS = {
    "pushed": (PUSHED,),
    "object": ("single", "table"),
    "meshes": (PUSHED,),
    "units": (PUSHED,),
    "scene": ("belt",),
    "towns": ("street",),
}


@dataclass(frozen=True)
class Simulate:
    """Write clips of a built-in world, with camera poses and, but for an orbit of `table`, ground truth."""

    world: Positional[Literal["rooms", "dim-rooms", "street", "belt", "single", "table"]]
    """Which world. `single` goes all round one object, with masks; `table` orbits one on a table, with none."""
    out: Path
    """A new or empty folder, which gets one folder for each clip."""
    clips: int | None = None
    """How many clips: by default 1 of an object, 3 of the belt, or else 500."""
    seed: int = 0
    """Different seeds never share a clip."""
    textures: Path | None = None
    """A folder of images to use as patterns."""
    object: str | None = None
    """For `single` and `table`: tea-box, coffee-box, mug (the default), can, ball, house, bookend or cone."""
    pushed: bool = False
    """For `table`: short clips in which one to five objects slide about, to train on."""
    meshes: tuple[Path, ...] | None = None
    """For `--pushed`: mesh files, with +Z up, in place of the built-in objects."""
    units: Literal["m", "cm", "mm", "in"] | None = None
    """Of those meshes, if not metres."""
    scene: int | None = None
    """For `belt`: which belt, part and camera (default 0). The seed decides only where the parts lie."""
    towns: Literal["train", "test"] | None = None
    """For `street`: which towns (default train). The two sets share no layout and no pattern."""

    def run(self) -> int:
        world = PUSHED if self.world == "table" and self.pushed else self.world
        for option, worlds in WORLDS_OF_OPTIONS.items():
            if (value := getattr(self, option)) is not None and value is not False and world not in worlds:
                raise WhatwhereError(f"--{option} is for {' and '.join(worlds)}, not {world}.")
        if self.units is not None and self.meshes is None:
            raise WhatwhereError("--units gives the units of --meshes. Name some, or leave it out.")
        clips = CLIPS.get(world, SHORT_CLIPS) if self.clips is None else self.clips
        self._write(clips)
        say(f"Wrote {counted(clips, 'clip')} to {self.out}.")
        return 0

    def _write(self, clips: int) -> None:
        from whatwhere.sim import simulate as sim
        from whatwhere.sim.belt import BeltSettings
        from whatwhere.sim.street import StreetSettings

        out, seed, textures = self.out, self.seed, self.textures
        if self.pushed:
            sim.simulate_pushes(self._objects(), out, clips=clips, seed=seed, textures=textures)
        elif self.world == "single" or self.world == "table":
            name = OBJECT if self.object is None else self.object
            sim.simulate_object(self.world, out, name, clips=clips, seed=seed, textures=textures)
        elif self.world == "belt":
            settings = BeltSettings(scene=self.scene or 0)
            sim.simulate_belt(out, clips=clips, seed=seed, textures=textures, settings=settings)
        elif self.world == "street":
            towns = StreetSettings(towns=self.towns or "train")
            sim.simulate_street(out, clips=clips, seed=seed, textures=textures, settings=towns)
        else:
            sim.simulate(self.world, out, clips=clips, seed=seed, textures=textures)

    def _objects(self) -> "Objects":
        from whatwhere.render.mesh_files import load_mesh
        from whatwhere.render.objects import OBJECTS, built_in_object

        if self.meshes is None:
            return {name: built_in_object(name) for name in OBJECTS}
        # Scans often share a file name and differ by folder.
        distinct = len({path.stem for path in self.meshes}) == len(self.meshes)
        return {path.stem if distinct else str(path): load_mesh(path, units=self.units) for path in self.meshes}
