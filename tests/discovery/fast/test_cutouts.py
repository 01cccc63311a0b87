import cv2
import numpy as np
import pytest
from scipy.ndimage import binary_dilation
from scipy.special import expit

from whatwhere.discovery.fast.cutouts import FRAMING, SIDE, describe_objects, portrait
from whatwhere.geometry.camera import Camera


def test_a_portrait_is_the_masked_image_warped_by_opencv():
    image = cv2.resize(np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8), (60, 50))
    mask = cv2.ellipse(np.zeros((50, 60), np.uint8), (50, 20), (18, 9), 30, 0, 360, (1,), cv2.FILLED)
    moments = cv2.moments(mask)
    zoom = FRAMING * np.sqrt(max(moments["mu20"], moments["mu02"]) / moments["m00"] + 1) / (2 * SIDE)
    x, y = (moments[name] / moments["m00"] - zoom * (SIDE - 0.5) for name in ("m10", "m01"))
    cut = cv2.cvtColor(image, cv2.COLOR_RGB2RGBA) * mask[..., None]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    doubled = cv2.warpAffine(cut, np.array([[zoom, 0, x], [0, zoom, y]]), (2 * SIDE, 2 * SIDE), flags=flags)
    assert np.abs(portrait(image, mask > 0) - doubled.reshape(SIDE, 2, SIDE, 2, 4).mean((1, 3))).max() < 5


def test_masks_and_centroids_equal_numpy_s_and_an_empty_image_pads():
    rng, rays = np.random.default_rng(0), Camera.from_fov(20, 16, 1.0).rays().numpy()
    numbers = np.zeros((2, 16, 20), np.int32)
    numbers[0, 0:5, 0:6], numbers[0, 9:14, 11:20] = 1, 2
    odds, depth = rng.uniform(1, 3, (2, *numbers.shape)).astype(np.float32)
    masks, centroids, _, present = describe_objects(numbers, odds, depth, rays, np.zeros((2, 16, 20, 3), np.uint8))
    assert present.tolist() == [[True, True], [False, False]]
    assert masks.sum(1) == pytest.approx(1)
    for number in (1, 2):
        own = numbers[0] == number
        assert masks[0, number] == pytest.approx(expit(odds[0]) * binary_dilation(own, np.ones((3, 3))), abs=1e-6)
        assert centroids[0, number - 1] == pytest.approx((rays * depth[0, ..., None])[own].mean(0), abs=1e-5)


def test_an_empty_mask_has_an_empty_portrait():
    assert not portrait(np.full((8, 8, 3), 255, np.uint8), np.zeros((8, 8), bool)).any()
