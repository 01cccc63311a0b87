"""Scores of any method's masks, and measures of how hard a world is."""

from collections.abc import Iterable, Sequence
from statistics import fmean

import cv2
import numpy as np

from benchmarks.clusters import kmeans
from benchmarks.results import Figures
from whatwhere import Recording
from whatwhere.discovery.health import squared_error
from whatwhere.discovery.predictor import pose_of
from whatwhere.evaluation.segmentation import MaskScores, score_masks
from whatwhere.recordings.recording import Clip, Frame
from whatwhere.recordings.truth import read_truth

SAMPLED_CLIPS = 300
DEPTHS = np.geomspace(1, 16, 49)  # Metres, 6 % apart.


def true_masks(recording: Recording) -> list[np.ndarray]:
    """Every frame's true masks."""
    return [truth.instances for clip in recording.clips for truth in read_truth(clip)]


def mask_figures(true: Iterable[np.ndarray], found: Iterable[np.ndarray]) -> Figures:
    """The mask scores of `evaluate`, for methods that need not say which segment is the background."""
    return mean_scores([score_masks(*pair) for pair in zip(true, found, strict=True)])


def mean_scores(scores: Sequence[MaskScores]) -> Figures:
    """The means over images, and that of the IoU over objects."""
    return {
        "images": len(scores),
        "ari_fg": fmean(each.ari_fg for each in scores if each.ari_fg is not None),
        "iou": fmean(iou for each in scores for iou in each.ious.values()),
        "ari": fmean(each.ari for each in scores),
    }


def colour_kmeans_iou(recording: Recording) -> float:
    """The IoU of clustering each image's colours, on one image from each of a few hundred clips."""
    cv2.setRNGSeed(0)
    scores = (score_masks(instances, kmeans(image)) for image, instances in _samples(recording))
    return fmean(iou for each in scores for iou in each.ious.values())


def median_object_pixels(recording: Recording) -> float:
    """The median area of the visible objects in the same images."""
    areas = [np.unique(instances[instances > 0], return_counts=True)[1] for _, instances in _samples(recording)]
    return float(np.median(np.concatenate(areas)))


def best_constant_depth_warp(targets: Sequence[tuple[Clip, list[int]]]) -> tuple[float, float]:
    """The one depth that best predicts these frames in a still world, chosen in hindsight, and its squared error."""
    errors = []
    for clip, indices in targets:
        for index in indices:
            current, following = clip.frames[index - 1], clip.frames[index]
            image, actual = current.load(), following.load()
            errors.append([squared_error(plane_warp(image, current, following, z), actual).mean() for z in DEPTHS])
    means = np.mean(errors, axis=0)
    return float(DEPTHS[means.argmin()]), float(means.min())


def plane_warp(image: np.ndarray, current: Frame, following: Frame, depth: float) -> np.ndarray:
    """The following view of an image that is a plane at `depth`. Its border is repeated, so there are no holes."""
    camera = current.camera
    assert camera is not None
    intrinsics = camera.matrix().double().numpy()
    intrinsics[:2, 2] -= 0.5  # OpenCV puts pixel centres on whole numbers.
    T_following_current = np.linalg.solve(pose_of(following), pose_of(current))
    motion = T_following_current[:3, :3] + np.outer(T_following_current[:3, 3], (0, 0, 1 / depth))
    homography = intrinsics @ motion @ np.linalg.inv(intrinsics)
    return cv2.warpPerspective(image, homography, (camera.width, camera.height), borderMode=cv2.BORDER_REPLICATE)


def _samples(recording: Recording) -> list[tuple[np.ndarray, np.ndarray]]:
    """An image and its true masks from each clip, at every place in a clip in turn."""
    samples = []
    for number, clip in enumerate(recording.clips[:SAMPLED_CLIPS]):
        index = number % len(clip.frames)
        instances = read_truth(clip)[index].instances
        assert instances is not None
        samples.append((clip.frames[index].load(), instances))
    return samples
