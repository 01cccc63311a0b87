"""`whatwhere train`."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tyro.conf import Positional

from whatwhere.commands.console import counted, say
from whatwhere.commands.reading import AS_STORED, ReadingOptions, open_recording
from whatwhere.errors import WhatwhereError

LEARNING_FAILED = 3


@dataclass(frozen=True)
class Train:
    """Learn objects, depth and positions from a recording, with no labels."""

    recording: Positional[Path]
    """A recording in any format that `convert` reads, with intrinsics and poses unless the camera is still."""
    out: Path
    """The model's folder. An unfinished run in it is resumed."""
    recipe: Literal["fast", "paper"] = "fast"
    """`paper` is the published architecture and objective, which needs far longer."""
    minutes: float = 30
    """How long the whole command takes."""
    seed: int = 0
    """Seeds the first weights and the order of the frames."""
    still_camera: bool = False
    """The camera is fixed. No poses or intrinsics are needed, and the model gives no depth."""
    no_check: bool = False
    """Train even if `check` finds that the poses do not explain the images."""
    width: float | None = None
    """Multiplies the channels of the paper recipe's networks."""
    batch: int | None = None
    """Triplets of frames in a step of the paper recipe."""
    steps: int | None = None
    """Stop after this many steps, which makes a run on a CPU reproducible."""
    overwrite: bool = False
    """Replace a model or another unfinished run in the folder."""
    reading: ReadingOptions = AS_STORED

    def run(self) -> int:
        started = time.monotonic()  # Before the imports, which take seconds.
        given = {"width": self.width, "batch": self.batch}
        sizes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        if sizes and self.recipe != "paper":
            raise WhatwhereError("--width and --batch apply only to --recipe paper.")

        from whatwhere.discovery.paper.recipe import PaperRecipe
        from whatwhere.discovery.train import train
        from whatwhere.recordings.recording import Recording
        from whatwhere.report.training import health_rows, write_training_report
        from whatwhere.training.ranks import ALONE, SharedError, joined

        ranks = ALONE
        try:
            with joined() as ranks:
                result = train(
                    (open_recording if ranks.leads else Recording.open)(self.recording, self.reading),
                    self.out,
                    recipe=PaperRecipe(**sizes) if sizes else self.recipe,
                    minutes=self.minutes,
                    seed=self.seed,
                    still_camera=self.still_camera,
                    check=not self.no_check,
                    overwrite=self.overwrite,
                    steps=self.steps,
                    started=started,
                )
        except (SharedError, KeyboardInterrupt):
            # One rank fails for its machine. If another failed first, torchrun would end that one before it spoke.
            if ranks.local_rank == 0:
                raise
            return 0
        if not ranks.leads:
            return 0
        report = self.out / "report.html"
        write_training_report(report, result, source=str(self.recording))
        for last in result.history[-1:]:
            steps = counted(round(last["step"]), "step")
            searched = f" and searched {last['frames searched']:.0f} frames" if "frames searched" in last else ""
            shared = f", in {ranks.count} ranks" if ranks.count > 1 else ""
            say(f"Took {steps}{searched} on {result.segmenter.device.type}{shared}.")
        for label, value in health_rows(result.health):
            say(f"{label}: {value}")
        for notice in result.health.notices:
            say(notice)
        say(f"Saved the model to {self.out}. Curves and pictures are in {report}.")
        if result.health.failures:
            advice = "Give" if result.segmenter.config.still_camera else "Check the poses, or give"
            more = "minutes" if self.steps is None else "steps or minutes"
            say(f"Learning has failed. {' '.join(result.health.failures)} {advice} more {more}.")
            return LEARNING_FAILED
        return 0
