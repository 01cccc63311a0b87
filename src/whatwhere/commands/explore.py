"""`whatwhere explore`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tyro.conf import Positional

from whatwhere.commands.console import counted, progress, say
from whatwhere.commands.reading import AS_STORED, ReadingOptions, open_recording
from whatwhere.errors import WhatwhereError

if TYPE_CHECKING:
    from whatwhere.recordings.recording import Recording
    from whatwhere.render.scene import Instance
    from whatwhere.sim.workspace import TableWorld
    from whatwhere.workspace.explorer import Explorer
    from whatwhere.workspace.scene_map import Exploration

REPORT = "report.html"
NOT_FOUND = 4
UNFINISHED = ("exploring", "learning", "searching", "reaching")
SIDE = 416  # Pixels of the simulated camera.
DEFAULT_OBJECTS = ("tea-box", "mug", "can", "house")


@dataclass(frozen=True)
class Explore:
    """Find, name and map the objects in a recording, or on a simulated table, and learn the new ones."""

    scene: Positional[tuple[Path, ...]] = ()
    """One recording with poses; or up to five meshes and built-in objects, which are put on a simulated table."""
    library: Path | None = None
    """A folder that `teach` wrote to. Without one, every object is unknown."""
    out: Path = Path("map")
    """Gets map.json, map.npz and report.html."""
    model: Path | None = None
    """A folder that `train` wrote from this kind of scene. The default knows the built-in table."""
    learn: bool = False
    """Add each unknown object to the library, as object-1, object-2 and so on. The library may be new."""
    find: str | None = None
    """Search for this object. The exit status is 4 if it is not there."""
    goal: Path | None = None
    """On a simulated table: go to the view that this image shows. The exit status is 4 if it does not arrive."""
    looks: int = 500
    """The most that it takes. A longer recording is sampled evenly."""
    max_step: float | None = None
    """On a simulated table: the farthest that one move may shift the camera, in metres."""
    units: Literal["m", "cm", "mm", "in"] | None = None
    """Of the meshes' numbers."""
    seed: int = 0
    """For the simulated table and the sampling of views."""
    no_check: bool = False
    """Go on even if a recording's images contradict its poses."""
    overwrite: bool = False
    """Replace an earlier map."""
    json: bool = False
    """Also print map.json."""
    reading: ReadingOptions = AS_STORED

    def run(self) -> int:
        from whatwhere.commands.files import check_paths
        from whatwhere.discovery.run_folder import check_writable
        from whatwhere.recordings.recording import Recording
        from whatwhere.report.exploration import write_exploration_report
        from whatwhere.workspace.map_file import FILES, MAP, write_exploration

        self._check_options()
        scene = self._scene()
        check_writable(self.out)
        sources, recording = [*self.scene, *filter(None, [self.goal])], scene if isinstance(scene, Recording) else None
        check_paths(sources, recording, [self.out / name for name in (*FILES, REPORT)], overwrite=self.overwrite)
        explored = self._watch(scene) if isinstance(scene, Recording) else self._simulate(scene)
        write_exploration(self.out, explored)
        source = " ".join(map(str, self.scene or DEFAULT_OBJECTS))
        write_exploration_report(self.out / REPORT, explored, source=source)
        if self.json:
            print((self.out / MAP).read_text(encoding="utf-8").strip())
        for each in explored.map.objects:
            place = ", ".join(f"{value:.3f}" for value in each.position)
            say(f"#{each.id} {'unknown' if each.name is None else repr(each.name)} ({each.confidence:.0%}) at {place}")
        for name in explored.learned:
            say(f"Learned {name}. To rename it: whatwhere library {self.library} --rename {name} NAME")
        looks = counted(len(explored.steps), "look")
        if explored.status in UNFINISHED:
            say(f"It was still {explored.status} after {looks}. Give more --looks to let it finish.")
        else:
            say(f"After {looks}: {explored.status}. {explored.reason}".strip())
        say(f"Wrote {self.out / MAP} and {self.out / REPORT}. For a 3D page: whatwhere view {self.out}")
        sought = self.find is not None or self.goal is not None
        return NOT_FOUND if sought and explored.status not in ("found", "arrived") else 0

    def _check_options(self) -> None:
        if self.looks < 1 or self.seed < 0:
            raise WhatwhereError(f"--looks must be positive and --seed not negative, not {self.looks} and {self.seed}.")
        aims = [name for name in ("learn", "find", "goal") if getattr(self, name) not in (None, False)]
        if len(aims) > 1:
            raise WhatwhereError(f"Give --{aims[0]} or --{aims[1]}, not both.")
        if aims and self.library is None:
            raise WhatwhereError(f"--{aims[0]} needs --library.")

    def _scene(self) -> "Recording | TableWorld":
        from whatwhere.recognition.sources import open_source
        from whatwhere.recordings.recording import Recording
        from whatwhere.render.mesh_files import MESH_SUFFIXES

        paths = self.scene or tuple(map(Path, DEFAULT_OBJECTS))
        meshes = [path.suffix.lower() in MESH_SUFFIXES and not path.is_dir() for path in paths]
        recorded = [path for path, mesh in zip(paths, meshes, strict=True) if path.exists() and not mesh and self.scene]
        if not recorded:
            if self.reading != AS_STORED:
                raise WhatwhereError("The reading options are for a recording, and none is given.")
            opened = [open_source(path, self.units if mesh else None) for path, mesh in zip(paths, meshes, strict=True)]
            return simulated_table([each for each in opened if not isinstance(each, Recording)], self.seed)
        if len(paths) > 1:
            raise WhatwhereError(
                f"{recorded[0]} is not a mesh. Give one recording, or only meshes and built-in objects."
            )
        if self.goal is not None or self.max_step is not None:
            raise WhatwhereError("--goal and --max-step steer a camera, and a recording's cannot be steered.")
        return open_recording(recorded[0], self.reading)

    def _explorer(self, world: "TableWorld | None") -> "Explorer":
        from whatwhere import Explorer, Library, Limits, Segmenter

        explorer = Explorer(
            None if self.library is None else Library(self.library),
            None if self.model is None else Segmenter.load(self.model),
            None if world is None else Limits(allowed=world.within_reach, max_step=self.max_step),
            learn=self.learn,
            seed=self.seed,
        )
        if self.find is not None:
            explorer.find(self.find)
        return explorer

    def _simulate(self, world: "TableWorld") -> "Exploration":
        from whatwhere.recordings.images import read_image

        explorer = self._explorer(world)
        if self.goal is not None:
            explorer.set_goal(read_image(self.goal))
        say("Exploring a simulated table.")
        return explorer.run(world, self.looks)

    def _watch(self, recording: "Recording") -> "Exploration":
        from whatwhere.workspace.watching import watch

        explorer = self._explorer(None)
        with progress("Mapping", min(recording.frame_count, self.looks)) as advance:
            return watch(explorer, recording, looks=self.looks, check=not self.no_check, on_look=advance)


def simulated_table(objects: "Sequence[Sequence[Instance]]", seed: int) -> "TableWorld":
    """The built-in table, in frames large enough to show."""
    from whatwhere.sim.workspace import WORKSPACE, TableWorld

    return TableWorld(objects, seed, replace(WORKSPACE, width=SIDE, height=SIDE))
