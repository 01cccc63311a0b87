import numpy as np
from scipy import ndimage

from whatwhere.report.pictures import TINT, depth_picture, flow_picture, id_colours, overlay


def test_an_overlay_outlines_and_tints_objects_and_leaves_the_rest():
    image, masks = np.full((9, 9, 3), 100, np.uint8), np.zeros((9, 9), np.int32)
    masks[2:7, 2:7] = 300
    picture = overlay(image, masks)
    assert (picture[masks == 0] == 100).all()
    assert (image == 100).all()
    assert np.array_equal(picture[2, 4], id_colours(300))
    assert not np.array_equal(picture[4, 4], picture[2, 4])
    assert not np.array_equal(picture[4, 4], image[4, 4])


def test_near_is_bright_and_no_motion_is_white():
    near, far = depth_picture(np.array([[1.0, 5.0]]))[0].astype(int)
    assert near.sum() > far.sum()
    assert (flow_picture(np.zeros((2, 2, 2), np.float32)) == 255).all()


def test_a_large_overlay_has_wide_outlines():
    rng = np.random.default_rng(0)
    masks = rng.integers(0, 4, (5, 90)).repeat(8, axis=0).repeat(13, axis=1)
    image = rng.integers(0, 256, (*masks.shape, 3), np.uint8)
    cross = np.zeros((7, 7), bool)
    cross[3] = cross[:, 3] = True
    edge = ndimage.morphological_gradient(masks, footprint=cross, mode="nearest") > 0
    opacity = np.where(edge, 1, TINT)[..., None] * (masks > 0)[..., None]
    expected = image * (1 - opacity) + id_colours(masks) * opacity
    assert np.array_equal(overlay(image, masks), expected.astype(np.uint8))
