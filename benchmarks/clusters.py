"""Masks from methods that learn nothing: k-means on colour, and on optical flow."""

from collections.abc import Iterator

import cv2
import numpy as np

from whatwhere import Recording

CLUSTERS = 4  # Three objects and the background.
FLOW_CLUSTERS = 7  # The background's parallax takes some.
MOST_FLOW = 4.0  # Pixels, so that outliers get no cluster of their own.
PLACE_WEIGHT = 0.025  # Pixels of flow that a pixel of distance counts as.


def colour_clusters(recording: Recording) -> Iterator[np.ndarray]:
    """Each frame's masks by k-means on its colours."""
    cv2.setRNGSeed(0)
    return (kmeans(frame.load()) for clip in recording.clips for frame in clip.frames)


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
            yield kmeans(np.dstack([left.clip(-MOST_FLOW, MOST_FLOW), PLACE_WEIGHT * pixels]), FLOW_CLUSTERS)


def kmeans(features: np.ndarray, clusters: int = CLUSTERS) -> np.ndarray:
    """Each pixel's cluster, by the features along the last axis."""
    stop = (cv2.TERM_CRITERIA_MAX_ITER | cv2.TERM_CRITERIA_EPS, 30, 0.5)
    points = features.reshape(-1, features.shape[2]).astype(np.float32)
    _, labels, _ = cv2.kmeans(points, clusters, np.empty(0, np.int32), stop, 1, cv2.KMEANS_PP_CENTERS)
    return labels.reshape(features.shape[:2])
