"""How well a method's masks overlap the true objects: Table 1, and Figures 3A-C, 3G and 6."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Integer

from benchmarks.baselines import mean_scores
from benchmarks.results import Figures
from whatwhere import Recording
from whatwhere.evaluation.segmentation import score_masks
from whatwhere.evaluation.single_images import true_positions
from whatwhere.recordings.truth import read_truth

IOU_BINS = 20
# Where one bin ends and the next begins. The first and the last are open, so that every object has one.
PIXEL_CUTS = (64, 128, 256, 512, 1024, 2048)
METRE_CUTS = (2, 3, 4, 5, 6)


@dataclass(frozen=True, eq=False)
class Answers:
    """The truth of the test images, read once for all methods. Visible objects are in order of image and then id."""

    masks: list[Integer[np.ndarray, "h w"]]
    pixels: Integer[np.ndarray, " objects"]
    metres: Float[np.ndarray, " objects"]
    """From the camera to the centroid of the visible surface."""

    @classmethod
    def read(cls, recording: Recording) -> "Answers":
        """From a simulated recording, which knows every pixel's depth."""
        masks, pixels, metres = [], [], []
        for clip in recording.clips:
            for frame, truth in zip(clip.frames, read_truth(clip), strict=True):
                assert truth.instances is not None
                assert frame.camera is not None
                masks.append(truth.instances)
                for number, position in sorted(true_positions(truth, frame.camera).items()):
                    pixels.append(np.count_nonzero(truth.instances == number))
                    metres.append(np.linalg.norm(position))
        return cls(masks, np.array(pixels), np.array(metres))

    def bins(self) -> Figures:
        """The bins of `binned`, and how many objects each holds."""
        return {"pixel_cuts": PIXEL_CUTS, "metre_cuts": METRE_CUTS, "objects": self._sums(None).tolist()}

    def score(self, found: Iterable[Integer[np.ndarray, "h w"]]) -> Figures:
        """A method's mean scores, and its objects' IoUs in bins."""
        scores = [score_masks(*pair) for pair in zip(self.masks, found, strict=True)]
        return mean_scores(scores) | self.binned(np.array([iou for each in scores for iou in each.ious.values()]))

    def binned(self, ious: Float[np.ndarray, " objects"]) -> Figures:
        """The histogram from 0 to 1, and the means by size (rows) and distance, which are None for an empty bin."""
        means = [
            [round(total / count, 3) if count else None for total, count in zip(totals, counts, strict=True)]
            for totals, counts in zip(self._sums(ious).tolist(), self._sums(None).tolist(), strict=True)
        ]
        return {"iou_histogram": np.histogram(ious, IOU_BINS, (0, 1))[0].tolist(), "iou_by_size_and_distance": means}

    def _sums(self, weights: Float[np.ndarray, " objects"] | None) -> np.ndarray:
        edges = [(0, *cuts, np.inf) for cuts in (PIXEL_CUTS, METRE_CUTS)]
        sums = np.histogram2d(self.pixels, self.metres, edges, weights=weights)[0]
        return sums.astype(int) if weights is None else sums
