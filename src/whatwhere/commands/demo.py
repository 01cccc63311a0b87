"""`whatwhere demo`."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from whatwhere.commands.console import progress, say
from whatwhere.errors import WhatwhereError

if TYPE_CHECKING:
    from whatwhere.report.page import Section

SHOWN_CLIPS = 8
ON_TABLE, ALSO_TAUGHT = ("tea-box", "mug", "can", "house", "cone"), ("can", "house")
MOST_LOOKS = 20


@dataclass(frozen=True)
class Demo:
    """Discover objects in simulated rooms, recognise built-in ones, explore a table, and write a page about it."""

    out: Path = Path("demo")
    """Gets index.html and overview.png. An earlier demo there is replaced."""
    model: Path | None = None
    """A folder that `train` wrote, in place of the shipped model."""
    clips: int = 24
    """How many rooms to simulate and score."""
    seed: int = 2000
    """Which rooms, and which views of the objects."""
    only: Literal["discovery", "recognition", "workspace"] | None = None
    """Leave out the other parts."""

    def run(self) -> int:
        from whatwhere.discovery.run_folder import check_writable
        from whatwhere.report.demo import OVERVIEW, PAGE, write_demo
        from whatwhere.report.page import is_our_page

        check_writable(self.out)
        taken = [self.out / name for name in (PAGE, OVERVIEW) if (self.out / name).exists()]
        if taken and not is_our_page(self.out / PAGE):
            raise WhatwhereError(f"{taken[0]} already exists and is not from an earlier demo. Choose another folder.")
        sections = self._discovery() if self.only in (None, "discovery") else []
        sections += [] if self.only == "discovery" else self._with_library()
        write_demo(self.out, sections)
        say(f"Open {self.out / PAGE} in a browser.")
        return 0

    def _discovery(self) -> "list[Section]":
        from whatwhere.discovery.predictor import Predictor
        from whatwhere.discovery.segmenter import Segmenter
        from whatwhere.evaluation.evaluate import evaluate
        from whatwhere.recordings.recording import Recording
        from whatwhere.report.demo import discovery_sections
        from whatwhere.report.scenes import study_scene
        from whatwhere.sim.simulate import simulate

        segmenter = Segmenter.pretrained() if self.model is None else Segmenter.load(self.model)
        say("Simulating rooms that the model has never seen. The first run also compiles the renderer.")
        with tempfile.TemporaryDirectory() as folder:
            simulate("rooms", Path(folder), clips=self.clips, seed=self.seed)
            recording = Recording.open(folder)
            with progress("Scoring", recording.frame_count) as advance:
                scores = evaluate(recording, segmenter, predictions=2 * self.clips, on_frame=advance)
            scenes = [study_scene(Predictor(segmenter), clip) for clip in recording.clips[:SHOWN_CLIPS]]
        return discovery_sections(scenes, scores)

    def _with_library(self) -> "list[Section]":
        from whatwhere.commands.explore import simulated_table
        from whatwhere.recognition.library import Library
        from whatwhere.recognition.limits import Limits
        from whatwhere.render.objects import built_in_object
        from whatwhere.report.active import TAUGHT, recognition_sections
        from whatwhere.report.exploration import exploration_sections
        from whatwhere.workspace.explorer import Explorer

        if self.seed < 0:
            raise WhatwhereError(f"--seed must not be negative, but is {self.seed}.")
        with tempfile.TemporaryDirectory() as folder:
            library = Library(folder)

            def teach(names: Sequence[str]) -> None:
                for name in names:
                    say(f"Teaching the built-in object {name}.")
                    library.teach(built_in_object(name), name)

            teach(TAUGHT)
            sections = [] if self.only == "workspace" else recognition_sections(library, self.seed)
            if self.only == "recognition":
                return sections
            teach(ALSO_TAUGHT)
            say("Exploring a table, on which one object was not taught.")
            world = simulated_table([built_in_object(name) for name in ON_TABLE], self.seed)
            explored = Explorer(library, limits=Limits(allowed=world.within_reach)).run(world, MOST_LOOKS)
            return sections + exploration_sections(explored, units="m")
