"""`whatwhere evaluate`."""

import json
from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from whatwhere.commands.console import progress, say
from whatwhere.commands.reading import AS_STORED, ReadingOptions, open_recording


@dataclass(frozen=True)
class Evaluate:
    """Score a model against whatever truth a recording has."""

    recording: Positional[Path]
    """A recording, best with true masks, depth and object poses."""
    model: Path | None = None
    """A folder that `train` wrote. The default is a sample that knows only the built-in rooms."""
    predictions: int = 150
    """How many next frames to predict at most. Every frame is segmented."""
    json: bool = False
    """Print one JSON object."""
    reading: ReadingOptions = AS_STORED

    def run(self) -> int:
        from whatwhere.commands.files import open_segmenter
        from whatwhere.evaluation.evaluate import evaluate
        from whatwhere.report.scores import score_rows

        recording = open_recording(self.recording, self.reading)
        segmenter = open_segmenter(self.model)
        with progress("Scoring", recording.frame_count) as advance:
            scores = evaluate(recording, segmenter, predictions=self.predictions, on_frame=advance)
        if not (scores.single_images.images_with_masks or scores.single_images.images_with_depth):
            say(f"{self.recording} has no true masks or depth, so neither can be scored.")
        if self.json:
            print(json.dumps(scores.to_json()))
        else:
            rows = score_rows(scores)
            width = max(len(label) for label, _ in rows)
            print("\n".join(f"{label:<{width}}  {value}" for label, value in rows))
        return 0
