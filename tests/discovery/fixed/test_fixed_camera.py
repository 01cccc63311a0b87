"""Fixed cameras, on flat scenes that OpenCV draws and so share nothing with our renderer."""

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from whatwhere import Camera, Predictor, Recording, Segmenter, WhatwhereError, train
from whatwhere.discovery.fast.recipe import FastRecipe
from whatwhere.discovery.fixed.background import Background
from whatwhere.discovery.fixed.crowds import Sizes, singles
from whatwhere.discovery.fixed.figures import find_figures
from whatwhere.discovery.fixed.survey import FixedSurvey
from whatwhere.discovery.fixed.visits import visit
from whatwhere.discovery.search.scene import search_scene
from whatwhere.discovery.search.settings import SearchSettings
from whatwhere.discovery.search.window import Window
from whatwhere.discovery.survey import survey
from whatwhere.evaluation.segmentation import score_masks
from whatwhere.recordings.recording import Clip
from whatwhere.sim.belt import BeltSettings, belt_clip
from whatwhere.sim.rooms import room_clip
from whatwhere.sim.settings import RoomSettings

WIDTH, HEIGHT, FRAMES = 160, 112, 130
TINY = FastRecipe(channels=(16, 16, 24, 32), batch=4)


def mottled(rng, width, low=110, high=190):
    coarse = rng.uniform(low, high, (HEIGHT // 4, width // 4, 1)) * (1.0, 0.9, 0.8)
    return cv2.resize(coarse, (width, HEIGHT), interpolation=cv2.INTER_CUBIC).clip(0, 255).astype(np.uint8)


def filmed(images, rng):
    return (np.array(images) + rng.normal(0, 1.5, np.shape(images))).clip(0, 255).astype(np.uint8)


def walkers(speed=3.0, frames=FRAMES):
    """Three figures that swell and shrink as they cross in their lanes. The first pauses for a fifth of the time."""
    rng = np.random.default_rng(0)
    ground, images, masks = mottled(rng, WIDTH), [], []
    for time in range(frames):
        image, mask = ground.copy(), np.zeros((HEIGHT, WIDTH), np.uint8)
        for lane, colour in enumerate([(20, 30, 60), (70, 20, 20), (250, 250, 90)]):
            walked = time - (lane == 0) * np.clip(time - 20, 0, frames // 5)
            centre = 12 + int(50 * lane + speed * walked) % (WIDTH - 24), 20 + 36 * lane
            axes = round(8 + 2 * np.sin(time + lane)), 13
            for canvas, paint in ((image, colour), (mask, lane + 1)):
                cv2.ellipse(canvas, centre, axes, 0, 0, 360, paint, cv2.FILLED)
        images.append(image)
        masks.append(mask)
    return filmed(images, rng), np.array(masks)


def flat_belt(kind):
    """Parts without height, so that only their colours tell them from the belt."""
    rng, length = np.random.default_rng(1), WIDTH + 3 * FRAMES + 2
    belt = mottled(rng, length, 40, 200) if kind == "mottled" else np.full((HEIGHT, length, 3), 120, np.uint8)
    for x, y in np.mgrid[0:length:14, 0:HEIGHT:14].reshape(2, -1).T.tolist() * (kind == "dotted"):
        cv2.circle(belt, (x, y), 4, (230, 220, 60), cv2.FILLED)
    ids = np.zeros(belt.shape[:2], np.uint8)
    for number, x in enumerate(range(20, length, 45), 1):
        corners = cv2.boxPoints(((x, rng.uniform(32, 80)), (22, 14), rng.uniform(0, 180))).round().astype(np.int32)
        for canvas, paint in ((belt, (30, 70, 210)), (ids, number)):
            cv2.fillConvexPoly(canvas, corners, paint)
    images, masks = (np.array([each[:, 3 * time :][:, :WIDTH] for time in range(FRAMES)]) for each in (belt, ids))
    images[:, :14] = images[:, -14:] = (60, 90, 60)
    return filmed(images, rng), masks


def figures_f1(images, masks):
    found = survey(Recording.from_arrays(images), 10**6, still_camera=True)
    background = Background.of(visit(found.views, np.random.default_rng(0)))
    scores = [
        score_masks(masks[at], find_figures(background.change(images[at])).numbers) for at in range(0, len(images), 5)
    ]
    return 2 * sum(len(each.detected) for each in scores) / sum(len(each.ious) + each.found_count for each in scores)


@pytest.mark.parametrize("footage", ["plain", "exposure", "grey"])
def test_figures_that_pause_and_change_shape_are_found(footage):
    images, masks = walkers()
    if footage == "exposure":
        images = (images * (1 + 0.3 * np.sin(np.arange(FRAMES) / 7))[:, None, None, None]).clip(0, 255).astype(np.uint8)
    if footage == "grey":
        images = images.mean(axis=-1, keepdims=True).repeat(3, axis=-1).astype(np.uint8)
    assert figures_f1(images, masks) > 0.95


@pytest.mark.parametrize("kind", ["mottled", "dotted", "plain"])
def test_a_belt_is_background_and_its_flat_parts_are_objects(kind):
    assert figures_f1(*flat_belt(kind)) > 0.9


def test_flakes_in_a_belt_are_told_from_parts_by_parallax():
    frames, truths = belt_clip(BeltSettings(scene=101, frames=64, close_share=0), 0, 0)
    assert figures_f1(np.array([each.load() for each in frames]), [each.instances for each in truths]) > 0.8


def test_things_that_travel_together_or_meet_are_not_taught_as_one():
    ground = np.full((HEIGHT, WIDTH, 3), 150, np.uint8)
    background, span = Background.of(np.tile(ground, (2, 4, 1, 1, 1))), []
    for time in range(12):
        image = ground.copy()
        for centre in (
            (20 + time, 15),
            (60 + time, 15),
            (20 + time, 50),
            (37 + time, 50),
            (40 + 2 * time, 90),
            (70, 90),
        ):
            cv2.circle(image, centre, 9, (20, 20, 90), cv2.FILLED)
        span.append(find_figures(background.change(image)))
    single = singles(span, Sizes(area=260, row=0, growth=0))
    assert [bool(single[0][span[0].numbers[y, x]]) for x, y in ((20, 15), (20, 50), (70, 90))] == [True, False, True]
    assert [bool(single[-1][span[-1].numbers[y, x]]) for x, y in ((31, 15), (31, 50), (70, 90))] == [True, False, False]


def test_slow_objects_get_a_wider_stride():
    assert survey(Recording.from_arrays(walkers(0.3, 400)[0]), 128 * 128, still_camera=True).views.stride >= 3


def test_a_video_alone_trains_a_model_that_finds_objects_in_one_image_and_gives_no_depth(tmp_path):
    images, masks = walkers()
    result = train(Recording.from_arrays(images[:110]), tmp_path, recipe=TINY, still_camera=True, steps=90, quiet=True)
    segmenter = Segmenter.load(tmp_path)
    found = segmenter(images[-1])
    assert len(score_masks(masks[-1], found.masks).detected) == 3
    assert found.depth is None
    assert {(each.position, each.yaw) for each in found.objects} == {(None, None)}
    assert (result.health.failures, result.health.depth_spread) == ((), None)
    with pytest.raises(WhatwhereError, match="needs depth"):
        Predictor(segmenter)


def test_poses_that_only_jitter_need_no_option():
    rng, poses = np.random.default_rng(0), np.tile(np.eye(4), (FRAMES, 1, 1))
    poses[:, :3, :3] = Rotation.from_rotvec(rng.normal(0, 1e-4, (FRAMES, 3))).as_matrix()
    poses[:, :3, 3] = rng.normal(0, 1e-4, (FRAMES, 3))
    recording = Recording.from_arrays(walkers()[0], Camera.from_fov(WIDTH, HEIGHT, 1.0), poses)
    assert isinstance(survey(recording, 128 * 128), FixedSurvey)


@pytest.mark.parametrize("pan", [0.0, 0.07], ids=["stands", "turns"])
def test_short_clips_from_a_camera_that_does_not_travel_give_masks_but_no_depth(pan, tmp_path):
    clips = [room_clip(RoomSettings(camera_step=0.0, camera_pan=pan), 100, index) for index in range(5)]
    recording = Recording([Clip(str(index), frames) for index, (frames, _) in enumerate(clips)])
    found, ious = survey(recording, 128 * 128), []
    for index, (_, truths) in enumerate(clips):
        scene = search_scene(Window.around(found.views, index, 3, 3), found.near, found.far, SearchSettings())
        ious += score_masks(truths[3].instances, scene.masks).ious.values()
    assert np.mean(ious) > 0.5
    model = train(recording, tmp_path, recipe=TINY, steps=2, quiet=True).segmenter
    assert model(clips[0][0][0].load()).depth is None


def test_footage_that_cannot_teach_says_why(tmp_path):
    images = walkers()[0]
    shaken = np.array([np.roll(mottled(np.random.default_rng(n), WIDTH, 0, 255), n, 1) for n in range(40)])
    for footage, options, words in (
        (images[:1].repeat(40, axis=0), {"still_camera": True}, "Nothing moves"),
        (shaken, {"still_camera": True}, "does not seem to be still"),
        (images, {}, "--still-camera"),
        (images, {"still_camera": True, "recipe": "paper"}, "fast recipe"),
    ):
        with pytest.raises(WhatwhereError, match=words):
            train(Recording.from_arrays(footage), tmp_path / "model", steps=1, quiet=True, **options)
    assert not (tmp_path / "model").exists()
