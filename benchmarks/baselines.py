"""Methods that learn nothing, and measures of how hard a world is."""

from collections.abc import Sequence

import cv2
import numpy as np

from whatwhere import Recording
from whatwhere.discovery.health import squared_error
from whatwhere.discovery.predictor import pose_of
from whatwhere.evaluation.segmentation import score_masks
from whatwhere.recordings.recording import Clip, Frame
from whatwhere.recordings.truth import read_truth

SAMPLED_CLIPS = 300
CLUSTERS = 4  # Three objects and the background.
DEPTHS = np.geomspace(1, 16, 49)  # Metres, 6 % apart.


def colour_kmeans_iou(recording: Recording) -> float:
    """The IoU of clustering each image's colours, on one image from each of a few hundred clips."""
    cv2.setRNGSeed(0)
    stop = (cv2.TERM_CRITERIA_MAX_ITER | cv2.TERM_CRITERIA_EPS, 30, 0.5)
    ious: list[float] = []
    for image, instances in _samples(recording):
        colours = image.reshape(-1, 3).astype(np.float32)
        _, labels, _ = cv2.kmeans(colours, CLUSTERS, np.empty(0, np.int32), stop, 1, cv2.KMEANS_PP_CENTERS)
        ious += score_masks(instances, labels.reshape(instances.shape)).ious.values()
    return float(np.mean(ious))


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
