"""A first look at a recording: can it teach depth, how large is its scene, and which frames lie far enough apart?"""

from dataclasses import dataclass, replace

import numpy as np

from whatwhere.discovery.fixed.survey import MOST_PIXELS, FixedSurvey, survey_fixed
from whatwhere.discovery.fixed.visits import long_clips
from whatwhere.discovery.search.scene import search_scene
from whatwhere.discovery.search.settings import SearchSettings
from whatwhere.discovery.search.steadying import evened
from whatwhere.discovery.search.still import sweep_still_world
from whatwhere.discovery.search.window import Window
from whatwhere.discovery.views import ASSUMED_VIEW, Views, working_camera
from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.recording import Recording

SHORTEST_CLIP = 3
SAMPLES = 16
ENOUGH_PARALLAX = 1.2  # Pixels between one frame and the next that is used, at the scene's usual depth.
PARALLAX_RANGE = (0.1, 24.0)  # Pixels a stride that the first sweeps cover, since no depth is known yet.
LEAST_CLEAR = 0.02  # Share of pixels with a clear depth below which the poses explain nothing.
STRIDE_FACTORS = (1 / 27, 1 / 9, 1 / 3, 1, 3)
CLEAR_BODY = 0.2  # Mean error that a body removes, beyond what false ones reach.
MARGIN = 1.4  # The swept depths reach this factor beyond those seen.
UNMOVED = 0.15  # Median error of a frame's busier half, below which no parallax is left to explain.
NO_DEPTH = (1.0, 0.5, 2.0)  # The scale, near and far that a camera which does not travel is searched with.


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


def survey(recording: Recording, pixels: int, *, still_camera: bool = False) -> Survey | FixedSurvey:
    """Measure a recording at a working size of about `pixels`, or say why it cannot be learned from."""
    longest = max((len(clip.frames) for clip in recording.clips), default=0)
    if longest < SHORTEST_CLIP:
        raise WhatwhereError(
            f"The recording is too short: training needs {SHORTEST_CLIP} frames in a row, not {longest}."
        )
    lengths = sorted(length for clip in recording.clips if (length := len(clip.frames)) >= SHORTEST_CLIP)
    widest = max(1, (lengths[len(lengths) // 2] - 1) // (2 * SearchSettings().reach))
    if still_camera:
        return _survey_fixed(recording, pixels, widest)
    views = _views(recording, pixels)
    while True:
        baseline, depths = _look(views)
        parallax = views.camera.fx * baseline / np.median(depths) if len(depths) else 0.0
        if parallax >= ENOUGH_PARALLAX or views.stride == widest:
            break
        wider = int(np.ceil(views.stride * ENOUGH_PARALLAX / max(parallax, ENOUGH_PARALLAX / 4)))
        views = replace(views, stride=min(wider, widest))
    if parallax < ENOUGH_PARALLAX / 4:
        turning, fixed = (_unexplained(replace(views, freedom=freedom)) for freedom in ("turns", "fixed"))
        if fixed < min(UNMOVED, 1.1 * turning + 0.01):
            return _survey_fixed(recording, pixels, widest)
        if turning < UNMOVED:
            return _suit_objects(Survey(replace(views, freedom="turns", stride=1), *NO_DEPTH), widest)
    if not len(depths):
        raise WhatwhereError(
            "No depth explains these images with these camera poses. Check that the poses are camera-to-world with "
            "OpenGL axes, that the intrinsics belong to the images, and that the camera moves past visible texture."
        )
    near, scale, far = np.quantile(depths, [0.01, 0.5, 0.99])
    return _suit_objects(Survey(views, float(scale), float(near / MARGIN), float(far * MARGIN)), widest)


def _survey_fixed(recording: Recording, pixels: int, widest: int) -> Survey | FixedSurvey:
    """Short clips never show what is behind an object, so they are searched for rigid motion instead."""
    height, width = next(frame for clip in recording.clips for frame in clip.frames).load().shape[:2]
    camera = Camera.from_fov(width, height, ASSUMED_VIEW)
    views = Views(recording, working_camera(camera, max(MOST_PIXELS, pixels)), remembered=0, freedom="fixed")
    if sum(views.length(clip) for clip in long_clips(views)) > recording.frame_count / 2:
        return survey_fixed(views, pixels)
    return _suit_objects(Survey(Views(recording, working_camera(camera, pixels), freedom="fixed"), *NO_DEPTH), widest)


def _unexplained(views: Views) -> float:
    """The error that is left at edges if the camera does not travel."""
    errors = []
    for frame in _few(middle_frames(views, SearchSettings().reach)):
        window = _even_window(views, frame, 1.0)
        busy = window.pixels[window.contrast >= np.median(window.contrast)]
        errors.append(np.median(window.errors(window.projections(), busy, np.ones(1), worse_side=0.0)))
    return float(np.median(errors))


def _even_window(views: Views, frame: tuple[int, int], depth: float) -> Window:
    window = Window.around(views, *frame, SearchSettings().reach)
    return evened(window, np.full(window.contrast.shape, depth, np.float32)) or window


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
    cameras = []
    for clip in recording.clips:
        for frame in clip.frames:
            if frame.camera is None or frame.T_world_camera is None:
                raise WhatwhereError(
                    f"Training needs each frame's camera pose and intrinsics, and frame {frame.name} lacks them. "
                    "Give a format that has them, or --poses and --intrinsics. For a fixed camera, pass --still-camera."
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
    windows = (_even_window(views, frame, (near * far) ** 0.5) for frame in _few(moving))
    worlds = [sweep_still_world(window, near, far, settings) for window in windows]
    depths = np.concatenate([world.depth[world.confidence > 0.3] for world in worlds])
    enough = len(depths) >= LEAST_CLEAR * len(worlds) * worlds[0].depth.size
    return baseline, depths if enough else np.empty(0)
