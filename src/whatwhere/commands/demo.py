"""`whatwhere demo`."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from whatwhere.commands.console import progress, say
from whatwhere.errors import WhatwhereError

SHOWN_CLIPS = 8


@dataclass(frozen=True)
class Demo:
    """Run the shipped model on freshly simulated rooms, and write a page of pictures and scores."""

    out: Path = Path("demo")
    """Gets index.html and overview.png. An earlier demo there is replaced."""
    model: Path | None = None
    """A folder that `train` wrote, in place of the shipped model."""
    clips: int = 24
    """How many rooms to simulate and score."""
    seed: int = 2000
    """Which rooms."""

    def run(self) -> int:
        from whatwhere.discovery.predictor import Predictor
        from whatwhere.discovery.run_folder import check_writable
        from whatwhere.discovery.segmenter import Segmenter
        from whatwhere.evaluation.evaluate import evaluate
        from whatwhere.recordings.recording import Recording
        from whatwhere.report.demo import OVERVIEW, PAGE, write_demo
        from whatwhere.report.page import is_our_page
        from whatwhere.report.scenes import study_scene
        from whatwhere.sim.simulate import simulate

        check_writable(self.out)
        taken = [self.out / name for name in (PAGE, OVERVIEW) if (self.out / name).exists()]
        if taken and not is_our_page(self.out / PAGE):
            raise WhatwhereError(f"{taken[0]} already exists and is not from an earlier demo. Choose another folder.")
        segmenter = Segmenter.pretrained() if self.model is None else Segmenter.load(self.model)
        say("Simulating rooms that the model has never seen. The first run also compiles the renderer.")
        with tempfile.TemporaryDirectory() as folder:
            simulate("rooms", Path(folder), clips=self.clips, seed=self.seed)
            recording = Recording.open(folder)
            with progress("Scoring", recording.frame_count) as advance:
                scores = evaluate(recording, segmenter, predictions=2 * self.clips, on_frame=advance)
            scenes = [study_scene(Predictor(segmenter), clip) for clip in recording.clips[:SHOWN_CLIPS]]
        write_demo(self.out, scenes, scores)
        say(f"Open {self.out / PAGE} in a browser.")
        return 0
