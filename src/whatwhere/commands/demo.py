"""`whatwhere demo`."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from whatwhere.commands.console import progress, say
from whatwhere.errors import WhatwhereError

if TYPE_CHECKING:
    from whatwhere.report.page import Section

SHOWN_CLIPS = 8


@dataclass(frozen=True)
class Demo:
    """Discover objects in simulated rooms; teach, recognise and reach built-in ones; write a page about it."""

    out: Path = Path("demo")
    """Gets index.html and overview.png. An earlier demo there is replaced."""
    model: Path | None = None
    """A folder that `train` wrote, in place of the shipped model."""
    clips: int = 24
    """How many rooms to simulate and score."""
    seed: int = 2000
    """Which rooms, and which views of the objects."""
    only: Literal["discovery", "recognition"] | None = None
    """Leave out the other part."""

    def run(self) -> int:
        from whatwhere.discovery.run_folder import check_writable
        from whatwhere.report.demo import OVERVIEW, PAGE, write_demo
        from whatwhere.report.page import is_our_page

        check_writable(self.out)
        taken = [self.out / name for name in (PAGE, OVERVIEW) if (self.out / name).exists()]
        if taken and not is_our_page(self.out / PAGE):
            raise WhatwhereError(f"{taken[0]} already exists and is not from an earlier demo. Choose another folder.")
        sections = [] if self.only == "recognition" else self._discovery()
        sections += [] if self.only == "discovery" else self._recognition()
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

    def _recognition(self) -> "list[Section]":
        from whatwhere.recognition.library import Library
        from whatwhere.render.objects import built_in_object
        from whatwhere.report.active import TAUGHT, recognition_sections

        if self.seed < 0:
            raise WhatwhereError(f"--seed must not be negative, but is {self.seed}.")
        with tempfile.TemporaryDirectory() as folder:
            library = Library(folder)
            for name in TAUGHT:
                say(f"Teaching the built-in object {name}.")
                library.teach(built_in_object(name), name)
            return recognition_sections(library, self.seed)
