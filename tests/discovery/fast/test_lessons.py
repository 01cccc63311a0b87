import numpy as np
import pytest
import torch

from whatwhere.discovery.fast.batches import make_batch
from whatwhere.discovery.fast.cutouts import SIDE
from whatwhere.discovery.fast.lessons import Lesson, LessonShelf
from whatwhere.discovery.fast.recipe import FastRecipe
from whatwhere.discovery.fast.variations import turned
from whatwhere.geometry.camera import Camera

CAMERA = Camera.from_fov(48, 32, 1.2)


def lesson(left=10, depth=0.0):
    """A white box on black, before a wall that faces the camera."""
    masks, sure = np.zeros((32, 48), np.uint8), np.full((32, 48), 255, np.uint8)
    masks[8:20, left : left + 10] = 1
    pairs, turns = np.zeros((0, 2, SIDE, SIDE, 4), np.uint8), np.zeros(0, np.float32)
    return Lesson(np.dstack([255 * masks] * 3), masks, sure, np.full((32, 48), depth, np.float16), sure, pairs, turns)


def test_a_turned_lesson_has_the_depth_of_the_turned_wall():
    seen = turned(lesson(), CAMERA, np.array([0, 0.2, 0]), 0.0)
    expected = 1 / (CAMERA.rays().numpy() @ [np.sin(0.2), 0, np.cos(0.2)])
    known = seen.depth_weight > 0
    assert 0.5 < known.mean() < 1
    assert np.exp(seen.log_depth[known]) == pytest.approx(expected[known], rel=0.01)


@pytest.mark.parametrize("scarcity", [0.0, 1.0])
def test_varied_labels_stay_on_their_pixels(scarcity):
    lessons = [lesson(left) for left in range(8, 30, 2)]
    batch = make_batch(lessons, CAMERA, FastRecipe(), scarcity, np.random.default_rng(0), torch.device("cpu"))
    bright = batch.images.mean(1) > batch.images.mean(1).amax((1, 2), keepdim=True) / 2
    assert (bright == (batch.on_object > 0))[batch.mask_weight > 0].float().mean() > 0.995


def test_every_vote_points_at_its_object_s_centre():
    batch = make_batch([lesson()], CAMERA, FastRecipe(paste_chance=0), 0, np.random.default_rng(0), torch.device("cpu"))
    on_object = batch.on_object[0] > 0
    pixels = CAMERA.pixels()[on_object]
    assert (pixels + batch.votes[0, :2, on_object].T - pixels.mean(0)).abs().max() < 1e-4


def test_the_shelf_keeps_the_newest_lessons_and_reopens_with_them(tmp_path):
    shelf = LessonShelf(tmp_path, recent_share=0.5, most=4)
    for number in range(10):
        shelf.add(lesson(depth=number))
    shelf.forget(keep_at_least=2)
    drawn = LessonShelf(tmp_path, 0.5, 4).draw(60, np.random.default_rng(0))
    assert {each.log_depth[0, 0] for each in drawn} == {6, 7, 8, 9}
    assert len(list(tmp_path.iterdir())) == 4
