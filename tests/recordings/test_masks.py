import json

import numpy as np
import pytest
import torch
from PIL import Image

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.recording import Reading, Recording
from whatwhere.recordings.writer import write_clip

MASK = np.zeros((32, 48), bool)
MASK[5:21, 11:30] = True
CAMERA = Camera(48, 32, 40, 40, 24, 16)


def coloured(inside, outside):
    return Image.fromarray(np.where(MASK[..., None], inside, outside).astype(np.uint8))


def paletted(indices, palette):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(palette)
    return image


def first_frame(folder, image=None, lens=None, **fields):
    (image or coloured([255, 255, 255], [0, 0, 0])).save(folder / "a.png")
    document = {"fl_x": 40, **(lens or {}), "frames": [{"file_path": "a.png", **fields}]}
    (folder / "transforms.json").write_text(json.dumps(document))
    return Recording.open(folder).clips[0].frames[0]


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("ones.png", Image.fromarray(MASK.astype(np.uint8))),
        ("bits.png", Image.fromarray(MASK)),
        ("white.png", Image.fromarray(MASK * np.uint8(255))),
        ("deep.png", Image.fromarray(MASK * np.uint16(65535))),
        ("grey.jpg", Image.fromarray(MASK * np.uint8(255))),
        ("davis.png", paletted(MASK, [0, 0, 0, 128, 0, 0])),
        ("white-first.png", paletted(~MASK, [255, 255, 255, 0, 0, 0])),
        ("black-palette.png", paletted(MASK, [0] * 768)),
        ("painted.png", coloured([0, 0, 0, 100], [255, 255, 255, 0])),
        ("viridis.png", coloured([253, 231, 37, 255], [68, 1, 84, 255])),
    ],
)
def test_masks_as_people_save_them(tmp_path, name, image):
    image.save(tmp_path / name)
    mask = first_frame(tmp_path, mask_path=name).load_mask()
    assert mask.dtype == bool
    assert (mask == MASK).all()


def test_alpha_is_the_mask_only_if_it_cuts_something_out(tmp_path):
    assert (first_frame(tmp_path, coloured([9, 9, 9, 255], [0, 0, 0, 0])).load_mask() == MASK).all()
    assert first_frame(tmp_path, coloured([9, 9, 9, 255], [0, 0, 0, 255])).load_mask is None
    assert first_frame(tmp_path).load_mask is None


def test_a_mask_is_undistorted_with_its_image(tmp_path):
    frame = first_frame(tmp_path, lens={"k1": -0.9}, mask_path="a.png")
    assert (frame.load_mask() != MASK).sum() > 15
    assert (frame.load_mask() != (frame.load()[..., 0] > 127)).sum() < 5


def test_faulty_masks_are_named(tmp_path):
    with pytest.raises(WhatwhereError, match=r"m\.png is listed but does not exist"):
        first_frame(tmp_path, mask_path="m.png").load_mask()
    Image.new("L", (24, 16)).save(tmp_path / "m.png")
    with pytest.raises(WhatwhereError, match=r"m\.png is 24x16, but its image is 48x32"):
        first_frame(tmp_path, mask_path="m.png").load_mask()


def test_any_recording_takes_a_folder_of_masks(tmp_path):
    (masks := tmp_path / "masks").mkdir()
    for name in ("1.25", "1.5", "2"):
        Image.new("RGB", (48, 32)).save(tmp_path / f"{name}.jpg")
    with pytest.raises(WhatwhereError, match=r"such as 1\.25\.png"):
        Recording.open(tmp_path, Reading(masks=masks))
    Image.fromarray(MASK).save(masks / "1.25.png")
    Image.fromarray(~MASK).save(masks / "1.5.jpg.png")
    first, second, third = Recording.open(tmp_path, Reading(masks=masks)).clips[0].frames
    assert ((first.load_mask() == MASK).all(), (second.load_mask() != MASK).all(), third.load_mask) == (1, 1, None)


def test_arrays_make_a_recording_that_can_be_written(tmp_path):
    poses = torch.eye(4).repeat(2, 1, 1)
    poses[1, 0, 3] = 2
    recording = Recording.from_arrays(torch.ones(2, 3, 32, 48), CAMERA, poses, masks=[MASK, None], times=[0, 0.5])
    write_clip(tmp_path, recording.clips[0].frames)
    first, second = Recording.open(tmp_path).clips[0].frames
    assert (first.load() == 255).all()
    assert (first.load_mask() == MASK).all()
    assert (second.load_mask, second.camera, second.time, second.T_world_camera[0, 3]) == (None, CAMERA, 0.5, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"poses": [np.eye(4)]}, "2 images but 1 poses"),
        ({"poses": np.full((2, 4, 4), np.nan)}, "NaN"),
        ({"camera": CAMERA.resized(24, 16)}, "48x32, but its intrinsics are for 24x16"),
        ({"times": [1, 0]}, "rising"),
    ],
)
def test_faulty_arrays_are_refused(arguments, message):
    with pytest.raises(WhatwhereError, match=message):
        Recording.from_arrays(np.zeros((2, 32, 48, 3), np.uint8), **arguments)
