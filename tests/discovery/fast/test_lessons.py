from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
import torch

from whatwhere.discovery.fast.batches import make_batch, vary
from whatwhere.discovery.fast.cutouts import SIDE
from whatwhere.discovery.fast.lessons import Lesson, LessonShelf, ResidentShelf, Stack
from whatwhere.discovery.fast.losses import pair_losses
from whatwhere.discovery.fast.reader import PortraitReader
from whatwhere.discovery.fast.recipe import FastRecipe
from whatwhere.discovery.fast.variations import pasted, turned
from whatwhere.geometry.camera import Camera

CAMERA = Camera.from_fov(48, 32, 1.2)


def lesson(left=10, depth=0.0):
    """A white box on black, before a wall that faces the camera."""
    masks, sure = np.zeros((32, 48), np.uint8), np.full((32, 48), 255, np.uint8)
    masks[8:20, left : left + 10] = 1
    pairs, turns = np.zeros((0, 2, SIDE, SIDE, 4), np.uint8), np.zeros(0, np.float32)
    return Lesson(np.dstack([255 * masks] * 3), masks, sure, np.full((32, 48), depth, np.float16), sure, pairs, turns)


def test_a_turned_lesson_has_the_depth_of_the_turned_wall():
    seen = turned(Stack.of([lesson()]), CAMERA, torch.tensor([[0, 0.2, 0]]), torch.zeros(1))
    expected = 1 / (CAMERA.rays().numpy() @ [np.sin(0.2), 0, np.cos(0.2)])
    known = seen.depth_weight[0].numpy() > 0
    assert 0.5 < known.mean() < 1
    assert seen.log_depth[0].float().exp().numpy()[known] == pytest.approx(expected[known], rel=0.01)


def test_a_turned_lesson_is_the_homography_that_opencv_draws():
    turn, log_zoom, original = np.array([0.1, -0.15, 0.2]), 0.2, lesson()
    intrinsics = CAMERA.matrix().double().numpy() - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]
    homography = intrinsics @ np.diag([1, 1, np.exp(-log_zoom)]) @ cv2.Rodrigues(turn)[0] @ np.linalg.inv(intrinsics)
    seen = turned(Stack.of([original]), CAMERA, torch.tensor(turn[None]).float(), torch.tensor([log_zoom]))
    image = cv2.warpPerspective(original.image, homography, (48, 32), borderMode=cv2.BORDER_REFLECT)
    assert np.abs(seen.image[0].numpy() - image.astype(int)).max() <= 8  # OpenCV may round places to 1/32 pixel.
    assert (seen.masks[0].numpy() == cv2.warpPerspective(original.masks, homography, (48, 32), flags=0)).all()


@pytest.mark.parametrize(
    ("donor", "shift", "columns"),
    [
        (lesson(24, depth=1.0), -0.75, range(20, 25)),  # Nine pixels to the left, and half hidden.
        (lesson(24, depth=-1.0), -0.75, range(15, 25)),
        (lesson(30), 1.0, range(37, 47)),  # It stops short of the border.
        (lesson(0), 0.5, range(0)),  # One that the border cuts is not pasted.
    ],
)
def test_a_pasted_object_goes_behind_nearer_ones(donor, shift, columns):
    seen = pasted(Stack.of([lesson()]), Stack.of([donor]), torch.tensor([0.5]), torch.tensor([shift]))
    expected = lesson().masks
    expected[8:20, columns] = 2
    assert (seen.masks[0].numpy() == expected).all()
    assert ((seen.depth_weight[0] == 0).numpy() == (expected == 2)).all()
    assert ((seen.image[0, ..., 0] > 127).numpy() == (expected > 0)).all()


@pytest.mark.parametrize("scarcity", [0.0, 1.0])
def test_varied_labels_stay_on_their_pixels(scarcity):
    torch.manual_seed(0)
    lessons = Stack.of([lesson(left) for left in range(8, 30, 2)])
    batch = make_batch(vary(lessons, CAMERA, FastRecipe(), scarcity))
    bright = batch.images.mean(1) > batch.images.mean(1).amax((1, 2), keepdim=True) / 2
    assert (bright == (batch.on_object > 0))[batch.mask_weight > 0].float().mean() > 0.995


def test_every_vote_points_at_its_object_s_centre():
    batch = make_batch(Stack.of([lesson()]))
    on_object = batch.on_object[0] > 0
    pixels = CAMERA.pixels()[on_object]
    assert (pixels + batch.votes[0, :2, on_object].T - pixels.mean(0)).abs().max() < 1e-4
    assert np.pi * batch.votes[0, 2, on_object].exp().numpy() ** 2 == pytest.approx(120, rel=1e-4)


def test_pairs_that_only_fill_a_batch_count_for_nothing():
    torch.manual_seed(0)
    portraits, turns = torch.randint(256, (3, 2, SIDE, SIDE, 4)).byte(), torch.tensor([0.1, -0.2, 0.3])
    lessons = [lesson(), replace(lesson(), pairs=portraits.numpy(), turns=turns.numpy()), lesson(), lesson()]
    batch, reader = make_batch(Stack.of(lessons)), PortraitReader(16, 120).eval()
    alone = replace(batch, pairs=portraits, turns=turns, distinct=torch.ones(3, dtype=torch.bool))
    assert len(batch.pairs) == 8
    losses = []
    for each in (batch, alone):
        torch.manual_seed(1)  # Silhouettes get random colours.
        losses.append(pair_losses(reader, each, FastRecipe()))
    torch.testing.assert_close(*losses)


@pytest.mark.parametrize("kind", [LessonShelf, partial(ResidentShelf, device=torch.device("cpu"))])
def test_the_shelf_keeps_the_newest_lessons_and_reopens_with_them(tmp_path, kind):
    shelf = kind(tmp_path, recent_share=0.5, most=4)
    for numbers in (range(7), range(7, 10)):
        shelf.add([lesson(depth=number) for number in numbers])
        shelf.forget(keep_at_least=2)
    shelf.close()
    for each in (shelf, kind(tmp_path, 0.5, 4)):
        drawn, pairs = each.draw(60, np.random.default_rng(0))
        assert (set(drawn.log_depth[:, 0, 0].tolist()), pairs) == ({6, 7, 8, 9}, 0)
    assert len(list(tmp_path.iterdir())) == 4
