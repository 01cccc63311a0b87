"""A posed recording as steps for the viewer: no objects, and a cloud only if a segmenter gives depth."""

import numpy as np
import torch

from whatwhere.discovery.segmenter import Segmenter
from whatwhere.geometry.camera import unproject
from whatwhere.recordings.observation import Observation
from whatwhere.recordings.recording import Frame
from whatwhere.report.pictures import overlay
from whatwhere.workspace.map_file import PICTURE_SIDE
from whatwhere.workspace.scene_map import Cloud, SceneMap, Step, posed, shrunk

CLOUD_SIDE = 160  # Points along the image's longer side.


def frame_step(frame: Frame, segmenter: Segmenter | None) -> Step:
    """The frame in small, and the points that the segmenter finds in it alone, with its objects tinted."""
    observation = Observation(frame.load(), frame.camera, frame.T_world_camera)
    cloud = Cloud(np.empty((0, 3)), np.empty((0, 3), np.uint8))
    if segmenter is not None:
        found = segmenter(observation.image, frame.camera)
        camera, T_world_camera = posed(observation)
        if found.depth is not None:
            grid = (slice(None, None, max(1, round(max(found.depth.shape) / CLOUD_SIDE))),) * 2
            points = unproject(torch.from_numpy(found.depth), camera).numpy()[grid].reshape(-1, 3)
            colours = overlay(observation.image, found.masks)[grid].reshape(-1, 3)
            cloud = Cloud(points @ T_world_camera[:3, :3].T + T_world_camera[:3, 3], colours)
    return Step(shrunk(observation, PICTURE_SIDE), SceneMap((), None, cloud), "exploring")
