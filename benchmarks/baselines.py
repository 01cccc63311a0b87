"""Methods that learn nothing, and measures of how hard a world is."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

import cv2
import numpy as np

from benchmarks.results import Figures
from whatwhere import Recording
from whatwhere.discovery.health import squared_error
from whatwhere.discovery.predictor import pose_of
from whatwhere.evaluation.segmentation import score_masks
from whatwhere.recordings.recording import Clip, Frame
from whatwhere.recordings.truth import read_truth

SAMPLED_CLIPS = 300
CLUSTERS = 4  # Three objects and the background.
FLOW_CLUSTERS = 7  # The background's parallax takes some.
MOST_FLOW = 4.0  # Pixels, so that outliers get no cluster of their own.
PLACE_WEIGHT = 0.025  # Pixels of flow that a pixel of distance counts as.
DEPTHS = np.geomspace(1, 16, 49)  # Metres, 6 % apart.


def true_masks(recording: Recording) -> list[np.ndarray]:
    """Every frame's true masks."""
    return [truth.instances for clip in recording.clips for truth in read_truth(clip)]


def mask_figures(true: Iterable[np.ndarray], found: Iterable[np.ndarray]) -> Figures:
    """The mask scores of `evaluate`, for methods that need not say which segment is the background."""
    scores = [score_masks(*pair) for pair in zip(true, found, strict=True)]
    return {
        "images": len(scores),
        "ari_fg": fmean(each.ari_fg for each in scores if each.ari_fg is not None),
        "iou": fmean(iou for each in scores for iou in each.ious.values()),
        "ari": fmean(each.ari for each in scores),
    }


def colour_clusters(recording: Recording) -> Iterator[np.ndarray]:
    """Each frame's masks by k-means on its colours."""
    cv2.setRNGSeed(0)
    return (_kmeans(frame.load()) for clip in recording.clips for frame in clip.frames)


def flow_clusters(recording: Recording) -> Iterator[np.ndarray]:
    """Each frame's masks by k-means on place and on DIS optical flow to a neighbour, less that of the best homography.

    Unlike every other method, this one sees two frames.
    """
    cv2.setRNGSeed(0)
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    dis.setFinestScale(0)  # The preset stops at half the size, which is for large images.
    for clip in recording.clips:
        greys = [cv2.cvtColor(frame.load(), cv2.COLOR_RGB2GRAY) for frame in clip.frames]
        for index, grey in enumerate(greys):
            pixels = np.dstack(np.indices(grey.shape, np.float32)[::-1])
            landed = pixels + dis.calc(grey, greys[index + 1 if index + 1 < len(greys) else index - 1], None)
            few = (points[::4, ::4].reshape(-1, 2) for points in (pixels, landed))
            homography, _ = cv2.findHomography(*few, cv2.RANSAC, 1.0)
            left = landed - (pixels if homography is None else cv2.perspectiveTransform(pixels, homography))
            yield _kmeans(np.dstack([left.clip(-MOST_FLOW, MOST_FLOW), PLACE_WEIGHT * pixels]), FLOW_CLUSTERS)


def colour_kmeans_iou(recording: Recording) -> float:
    """The IoU of clustering each image's colours, on one image from each of a few hundred clips."""
    cv2.setRNGSeed(0)
    scores = (score_masks(instances, _kmeans(image)) for image, instances in _samples(recording))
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


def _kmeans(features: np.ndarray, clusters: int = CLUSTERS) -> np.ndarray:
    stop = (cv2.TERM_CRITERIA_MAX_ITER | cv2.TERM_CRITERIA_EPS, 30, 0.5)
    points = features.reshape(-1, features.shape[2]).astype(np.float32)
    _, labels, _ = cv2.kmeans(points, clusters, np.empty(0, np.int32), stop, 1, cv2.KMEANS_PP_CENTERS)
    return labels.reshape(features.shape[:2])


def _samples(recording: Recording) -> list[tuple[np.ndarray, np.ndarray]]:
    """An image and its true masks from each clip, at every place in a clip in turn."""
    samples = []
    for number, clip in enumerate(recording.clips[:SAMPLED_CLIPS]):
        index = number % len(clip.frames)
        instances = read_truth(clip)[index].instances
        assert instances is not None
        samples.append((clip.frames[index].load(), instances))
    return samples
