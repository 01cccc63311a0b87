"""A first look at a recording: can it teach depth, how large is its scene, and which frames lie far enough apart?"""

from dataclasses import dataclass, replace

import numpy as np

from whatwhere.discovery.search.scene import search_scene
from whatwhere.discovery.search.settings import SearchSettings
from whatwhere.discovery.search.still import sweep_still_world
from whatwhere.discovery.search.window import Window
from whatwhere.discovery.views import Views, working_camera
from whatwhere.errors import WhatwhereError
from whatwhere.recordings.recording import Recording

SHORTEST_CLIP = 3
SAMPLES = 16
ENOUGH_PARALLAX = 1.2  # Pixels between one frame and the next that is used, at the scene's usual depth.
PARALLAX_RANGE = (0.1, 24.0)  # Pixels a stride that the first sweeps cover, since no depth is known yet.
LEAST_CLEAR = 0.02  # Share of pixels with a clear depth below which the poses explain nothing.
STRIDE_FACTORS = (1 / 27, 1 / 9, 1 / 3, 1, 3)
CLEAR_BODY = 0.2  # Mean error that a body removes, beyond what false ones reach.
MARGIN = 1.4  # The swept depths reach this factor beyond those seen.


@dataclass(frozen=True)
class Survey:
    views: Views
    scale: float
    """The median depth, in the poses' units."""
    near: float
    far: float


def middle_frames(views: Views, margin: int) -> list[tuple[int, int]]:
    """Clip and number of the frames with `margin` strides on either side, or as many as their clip allows."""
    frames = []
    for clip in range(views.clip_count):
        length = views.length(clip)
        gap = min(margin, (length - 1) // 2 // views.stride) * views.stride
        frames += [(clip, index) for index in range(gap, length - gap) if gap > 0]
    return frames


def survey(recording: Recording, pixels: int) -> Survey:
    """Measure a recording at a working size of about `pixels`, or say why it cannot be learned from."""
    views = _views(recording, pixels)
    lengths = sorted(length for clip in range(views.clip_count) if (length := views.length(clip)) >= SHORTEST_CLIP)
    widest = max(1, (lengths[len(lengths) // 2] - 1) // (2 * SearchSettings().reach))
    while True:
        baseline, depths = _look(views)
        parallax = views.camera.fx * baseline / np.median(depths) if len(depths) else 0.0
        if parallax >= ENOUGH_PARALLAX or views.stride == widest:
            break
        wider = int(np.ceil(views.stride * ENOUGH_PARALLAX / max(parallax, ENOUGH_PARALLAX / 4)))
        views = replace(views, stride=min(wider, widest))
    if baseline == 0:
        raise WhatwhereError(
            "The camera stands still or only turns, so the frames show no depth. Move it as you record."
        )
    if not len(depths):
        raise WhatwhereError(
            "No depth explains these images with these camera poses. Check that the poses are camera-to-world with "
            "OpenGL axes, that the intrinsics belong to the images, and that the camera moves past visible texture."
        )
    near, scale, far = np.quantile(depths, [0.01, 0.5, 0.99])
    return _suit_objects(Survey(views, float(scale), float(near / MARGIN), float(far * MARGIN)), widest)


def _suit_objects(found: Survey, widest: int) -> Survey:
    """Objects may be far quicker or slower than the camera: take another stride if it shows clearly more of them."""
    usual = found.views.stride
    strides = sorted({min(max(round(usual * factor), 1), widest) for factor in STRIDE_FACTORS})
    if len(strides) == 1:
        return found
    settings, bodies = SearchSettings(), {}
    for stride in strides:
        views = replace(found.views, stride=stride)
        windows = (Window.around(views, *frame, settings.reach) for frame in _few(middle_frames(views, settings.reach)))
        scenes = [search_scene(window, found.near, found.far, settings) for window in windows]
        bodies[stride] = float(np.mean([sum(gain > CLEAR_BODY for gain in scene.gains) for scene in scenes]))
    best = max(strides, key=lambda stride: bodies[stride])
    clearly = bodies[best] > 1.5 * bodies[usual] + 0.25
    return replace(found, views=replace(found.views, stride=best)) if clearly else found


def _few(frames: list[tuple[int, int]]) -> list[tuple[int, int]]:
    return [frames[n] for n in np.unique(np.linspace(0, len(frames) - 1, SAMPLES).astype(int))]


def _views(recording: Recording, pixels: int) -> Views:
    longest = max((len(clip.frames) for clip in recording.clips), default=0)
    if longest < SHORTEST_CLIP:
        raise WhatwhereError(
            f"The recording is too short: training needs {SHORTEST_CLIP} frames in a row, not {longest}."
        )
    cameras = []
    for clip in recording.clips:
        for frame in clip.frames:
            if frame.camera is None or frame.T_world_camera is None:
                raise WhatwhereError(
                    f"Training needs each frame's camera pose and intrinsics, and frame {frame.name} lacks them. "
                    "Give a format that has them, or --poses and --intrinsics."
                )
            cameras.append(frame.camera)
    # Every other lens sees at least what the narrowest one does.
    return Views(recording, working_camera(max(cameras, key=lambda camera: camera.fx / camera.width), pixels))


def _look(views: Views) -> tuple[float, np.ndarray]:
    """The camera's usual travel in a stride, and the clear depths in a few frames; none if they are too few."""
    frames, settings = middle_frames(views, margin=SearchSettings().reach), SearchSettings(planes=64)
    places = {frame: (views.pose(frame[0], frame[1] + views.stride) - views.pose(*frame))[:3, 3] for frame in frames}
    travels = {frame: float(np.linalg.norm(place)) for frame, place in places.items() if np.abs(place).max() > 1e-9}
    if not travels:
        return 0.0, np.empty(0)
    # A camera may rest for most of a recording; the frames in which it moves are those that show depth.
    baseline = float(np.quantile(list(travels.values()), 0.9)) / 1.5
    moving = [frame for frame, travel in travels.items() if travel > baseline / 2]
    far, near = (views.camera.fx * baseline / parallax for parallax in PARALLAX_RANGE)
    chosen = _few(moving)
    worlds = [sweep_still_world(Window.around(views, *frame, settings.reach), near, far, settings) for frame in chosen]
    depths = np.concatenate([world.depth[world.confidence > 0.3] for world in worlds])
    enough = len(depths) >= LEAST_CLEAR * len(worlds) * worlds[0].depth.size
    return baseline, depths if enough else np.empty(0)
