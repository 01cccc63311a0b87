from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import look_at
from whatwhere.recognition.capture.recording import lesson_from_recording
from whatwhere.recordings.recording import Clip, Frame, Recording
from whatwhere.render.renderer import render
from whatwhere.render.scene import Instance, Light, Material
from whatwhere.render.shapes import rectangle, shape
from whatwhere.render.texture import Texture

CAMERA = Camera.from_fov(128, 96, np.radians(45))
SIZE = np.array([0.2, 0.14, 0.15])  # Of the block, which stands on z = 0.
CENTRE = np.array([0, 0, SIZE[2] / 2])
BALL_RADIUS, BALL_CENTRE = 0.05, np.array([0.1, 0.17, 0.05])


def mottled(seed, colour, scale):
    cells = np.random.default_rng(seed).uniform(0.45, 1, (32, 32, 1)) * colour
    texels = cv2.resize(cells.astype(np.uint8), (128, 128), interpolation=cv2.INTER_CUBIC)
    return Material(texture=Texture.from_image(texels), uv_scale=scale)


def standing(name, width, centre, material, id):
    T = np.eye(4)
    T[:3, 3] = centre
    return Instance(shape(name).scaled(width), T, material, id)


TABLE = Instance(
    rectangle((-3, 3, 0), (6, 0, 0), (0, -6, 0)), material=mottled(0, (150, 170, 230), 1.2), id=0, casts_shadow=False
)
BLOCK = standing("box", SIZE[0], CENTRE, mottled(1, (250, 140, 60), 2.0), 1)
BALL = standing("sphere", 2 * BALL_RADIUS, BALL_CENTRE, Material((0.2, 0.8, 0.2)), 2)
SCENES = {"block": (TABLE, BLOCK), "both": (TABLE, BLOCK, BALL), "empty": (TABLE,)}


@cache
def orbit(scene, count=24, arc=360):
    """Images, poses and instance ids."""
    azimuth = np.radians(arc) * np.arange(count) / count
    elevation = np.radians(40 + 15 * np.sin(3 * azimuth) * arc / 360)
    ways = np.stack([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)], 1)
    poses = look_at(CENTRE + 0.7 * ways, CENTRE)
    views = [render(SCENES[scene], CAMERA, T, Light((1.0, -1.0, 2.0))) for T in poses]
    return [(255 * view.colour.clip(0, 1)).astype(np.uint8) for view in views], poses, [v.instances for v in views]


def shaken(poses, degrees):
    poses = poses.copy()
    turns = np.random.default_rng(0).normal(0, np.radians(degrees), (len(poses), 3))
    poses[:, :3, :3] = poses[:, :3, :3] @ Rotation.from_rotvec(turns - turns.mean(axis=0)).as_matrix()
    return poses


def world_points(lesson):
    return lesson.points + lesson.T_world_object[:3, 3]


def assert_is_the_block(points, tolerance=0.006):
    beyond = np.abs(points - CENTRE) - SIZE / 2
    distances = np.linalg.norm(beyond.clip(0), axis=1) - beyond.max(axis=1).clip(None, 0)
    assert distances.mean() < tolerance
    np.testing.assert_allclose(np.ptp(points, axis=0), SIZE, atol=3 * tolerance)


def test_masks_give_a_closed_surface_and_views_that_fit_it_despite_bad_poses_and_bad_masks():
    images, poses, ids = orbit("block")
    masks = [each == 1 for each in ids]
    masks[3] = np.roll(masks[3].T, 10, axis=0).repeat(2, axis=1)[:96, :128]
    masks[9][38:58, 54:74] = False
    masks[15][:] = False
    lesson = lesson_from_recording(Recording.from_arrays(images, CAMERA, shaken(poses, 1.0), masks=masks))

    assert_is_the_block(world_points(lesson))
    assert 30_000 < len(lesson.points) < 150_000
    np.testing.assert_allclose(lesson.centre, 0, atol=1e-9)
    np.testing.assert_array_equal(lesson.T_world_object[:3, :3], np.eye(3))
    np.testing.assert_allclose(lesson.areas.sum(axis=0), 0, atol=1e-9)
    assert (lesson.points * lesson.areas).sum() / 3 == pytest.approx(SIZE.prod(), rel=0.15)
    assert 18 <= len(lesson.views) <= 21
    for view in lesson.views:
        drawn = render([BLOCK], view.camera, lesson.T_world_object @ view.T_world_camera).instances == 1
        assert (drawn & view.mask).sum() / (drawn | view.mask).sum() > 0.92
        assert view.image.shape[:2] == view.mask.shape
        assert view.camera.fx <= CAMERA.fx


def test_a_long_recording_is_read_in_part_and_its_object_may_leave_the_frame(monkeypatch):
    images, poses, ids = orbit("block")
    monkeypatch.setattr("whatwhere.recognition.capture.recording.MOST_MASKS", 24)
    loads = []

    def frame(index):
        n = index % len(images)
        columns = slice(55, None) if n % 4 == 0 else slice(0, None)
        camera = replace(CAMERA, width=CAMERA.width - columns.start, cx=CAMERA.cx - columns.start)
        mask = None if index % 5 == 0 else lambda: ids[n][:, columns] == 1
        return Frame(str(index), lambda: loads.append(n) or images[n][:, columns], camera, poses[n], load_mask=mask)

    lesson = lesson_from_recording(Recording([Clip("", [frame(index) for index in range(3000)])]))
    assert len(loads) <= 24
    assert_is_the_block(world_points(lesson))


def test_the_object_is_found_without_masks_in_any_world_frame_beside_a_neighbour():
    images, poses, _ = orbit("both")
    gains = np.random.default_rng(0).uniform(0.85, 1.0, len(images))
    images = [(image * gain).astype(np.uint8) for image, gain in zip(images, gains, strict=True)]
    turn, shift, poses = Rotation.from_rotvec((2.0, -0.7, 0.4)).as_matrix(), (4e5, -2e6, 300), shaken(poses, 0.4)
    poses[:, :3] = turn @ poses[:, :3]
    poses[:, :3, 3] = 1000 * poses[:, :3, 3] + shift
    lesson = lesson_from_recording(Recording.from_arrays(images, CAMERA, poses))
    assert_is_the_block((world_points(lesson) - shift) @ turn / 1000)


def test_a_box_chooses_another_object_even_a_plain_one():
    images, poses, ids = orbit("both")
    box = cv2.boundingRect((ids[2] == 2).astype(np.uint8))
    recording = Recording.from_arrays(images, CAMERA, poses, masks=[each == 1 for each in ids])
    lesson = lesson_from_recording(recording, box=box, box_frame="frame_000002")
    radii = np.linalg.norm(world_points(lesson) - BALL_CENTRE, axis=1)
    assert np.abs(radii - BALL_RADIUS).mean() < 0.004


def test_a_lone_mask_says_where_to_search(monkeypatch):
    images, poses, ids = orbit("both")
    searched = []

    def find_nothing(frames, ball, pointer):
        searched.append(ball)
        raise WhatwhereError("Nothing here.")

    monkeypatch.setattr("whatwhere.recognition.capture.recording.find_object", find_nothing)
    masks = [each == 2 if n == 2 else None for n, each in enumerate(ids)]
    with pytest.raises(WhatwhereError, match="Nothing here"):
        lesson_from_recording(Recording.from_arrays(images, CAMERA, poses, masks=masks))
    assert np.linalg.norm(searched[0].centre - BALL_CENTRE) + BALL_RADIUS < searched[0].radius < 5 * BALL_RADIUS


def test_an_empty_table_is_refused():
    images, poses, _ = orbit("empty", 16)
    with pytest.raises(WhatwhereError, match="--box, or give masks"):
        lesson_from_recording(Recording.from_arrays(images, CAMERA, poses))


def test_recordings_that_cannot_teach_say_why():
    images, poses, ids = orbit("block")
    masks, whole = [each == 1 for each in ids], Recording.from_arrays(images, CAMERA, poses)
    narrow = orbit("block", 12, 40)
    outward = poses @ np.diag([-1.0, 1, -1, 1])
    for recording, options, message in [
        (Recording.from_arrays(images, CAMERA), {}, "pose"),
        (Recording.from_arrays(images, None, poses), {}, "intrinsics"),
        (Recording.from_arrays(images[:5], CAMERA, poses[:5]), {}, "at least 12"),
        (Recording.from_arrays(images, CAMERA, poses[[0] * 24]), {}, "stays in one place"),
        (Recording.from_arrays(narrow[0], CAMERA, narrow[1]), {}, "span only"),
        (Recording.from_arrays(narrow[0], CAMERA, narrow[1], masks=[m == 1 for m in narrow[2]]), {}, "span only"),
        (Recording.from_arrays(images, CAMERA, poses, masks=np.zeros_like(masks)), {}, "empty"),
        (Recording.from_arrays(images, CAMERA, outward, masks=masks), {}, "camera-to-world"),
        (Recording.from_arrays(images, CAMERA, outward), {}, "do not converge"),
        (Recording([*whole.clips, *whole.clips]), {}, "2 clips"),
        (whole, {"box": (500, 0, 20, 20)}, "128x96"),
        (whole, {"box": (0, 0, 20)}, "four numbers"),
        (whole, {"box": (0, 0, 20, 20), "box_frame": 24}, "no frame 24"),
        (whole, {"box_frame": 0}, "without a box"),
    ]:
        with pytest.raises(WhatwhereError, match=message):
            lesson_from_recording(recording, **options)


def test_thin_legs_survive_photographs_that_are_each_centred_on_their_silhouette(real_data):
    frames = sorted(Recording.open(real_data / "eth80" / "cow1").clips[0].frames, key=lambda frame: frame.name)
    lesson = lesson_from_recording(Recording([Clip("", [frame for n, frame in enumerate(frames) if n % 4 != 2])]))
    for view in lesson.views:
        local = (lesson.points - view.T_world_camera[:3, 3]) @ view.T_world_camera[:3, :3]
        x, y, _ = (local / local[:, 2:] @ view.camera.matrix().numpy().T).astype(int).T
        assert cv2.dilate(view.mask.astype(np.uint8), np.ones((3, 3), np.uint8))[y, x].mean() > 0.97
        drawn = np.zeros_like(view.mask)
        drawn[y, x] = True
        assert drawn[view.mask].mean() > 0.9
