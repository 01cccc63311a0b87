import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.clip import frame_names
from whatwhere.recordings.images import IMAGE_SUFFIXES, as_image, read_image, resize_image, write_image
from whatwhere.recordings.recording import Reading, Recording

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 7, 3), dtype=np.uint8)


def palette_image():
    image = Image.new("P", (2, 2), 1)
    image.putpalette([0, 0, 0, 10, 20, 30])
    return image


@pytest.mark.parametrize(
    ("image", "colour"),
    [
        (Image.new("RGB", (2, 2), (1, 2, 3)), (1, 2, 3)),
        (Image.new("L", (2, 2), 77), (77, 77, 77)),
        (Image.new("1", (2, 2), 1), (255, 255, 255)),
        (palette_image(), (10, 20, 30)),
        (Image.new("RGBA", (2, 2), (255, 0, 100, 51)), (255, 204, 224)),  # A fifth of the colour, over white.
        (Image.new("LA", (2, 2), (0, 0)), (255, 255, 255)),
        (Image.fromarray(np.full((2, 2), 100 * 257, np.uint16)), (100, 100, 100)),
    ],
    ids=lambda value: getattr(value, "mode", ""),
)
def test_every_pixel_format_becomes_rgb(tmp_path, image, colour):
    image.save(tmp_path / "é 图.png")
    for pixels in (read_image(tmp_path / "é 图.png"), as_image(image)):
        np.testing.assert_array_equal(pixels, np.full((2, 2, 3), colour, np.uint8), strict=True)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(("stored", "colour"), [([819], [51] * 3), ([0, 819, 4095], [255, 51, 0])])
def test_sixteen_bits_of_which_twelve_are_used(tmp_path, suffix, stored, colour):
    cv2.imwrite(str(tmp_path / f"a{suffix}"), np.full((2, 2, len(stored)), stored, np.uint16))
    assert "--bits 12" in Recording.open(tmp_path).notes[0]
    assert Recording.open(tmp_path, Reading(bits=12)).clips[0].frames[0].load()[0, 0].tolist() == colour
    cv2.imwrite(str(tmp_path / f"a{suffix}"), np.full((2, 2, len(stored)), stored, np.uint16) * 16)
    recording = Recording.open(tmp_path)
    assert (recording.notes, recording.clips[0].frames[0].load()[0, 0].tolist()) == ([], colour)


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # To be shown turned clockwise, so that the left half is on top.
    stored = np.zeros((16, 32), np.uint8)
    stored[:, :16] = 255
    Image.fromarray(stored).save(tmp_path / "a.jpg", exif=exif)
    for pixels in (read_image(tmp_path / "a.jpg"), as_image(Image.open(tmp_path / "a.jpg"))):
        assert pixels.shape == (32, 16, 3)
        assert pixels[:16].min() > 250 > 5 > pixels[16:].max()


@pytest.mark.parametrize(
    "image",
    [
        PIXELS / 255,
        PIXELS.astype(np.int64),
        PIXELS.astype(np.uint16) * 257,
        PIXELS.transpose(2, 0, 1),
        torch.tensor(PIXELS),
        (torch.tensor(PIXELS).permute(2, 0, 1) / 255).requires_grad_(),
    ],
)
def test_arrays_and_tensors_convert(image):
    np.testing.assert_array_equal(as_image(image), PIXELS, strict=True)


@pytest.mark.parametrize(
    "image", [PIXELS.astype(float), PIXELS * np.nan, PIXELS[None], PIXELS[..., :2], PIXELS[:0], "a.png"]
)
def test_what_is_not_an_image_is_refused(image):
    with pytest.raises(WhatwhereError, match="must be"):
        as_image(image)


def test_shrinking_averages_areas_even_when_the_other_side_grows():
    stripes = np.zeros((4, 8, 3), np.uint8)
    stripes[:, ::4] = 200
    for height in (2, 4, 6):
        np.testing.assert_array_equal(resize_image(stripes, 2, height), np.full((height, 2, 3), 50))


@pytest.mark.parametrize("pixels", [PIXELS, PIXELS[..., 0], PIXELS[..., 0].astype(np.uint16) * 200])
def test_written_images_are_exact(tmp_path, pixels):
    write_image(tmp_path / "a.png", pixels)
    np.testing.assert_array_equal(np.array(Image.open(tmp_path / "a.png")), pixels, strict=True)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("suffix", IMAGE_SUFFIXES)
def test_a_damaged_image_is_named(tmp_path, suffix):
    Image.fromarray(np.tile(PIXELS, (4, 4, 1))).save(path := tmp_path / f"a{suffix}")
    content = path.read_bytes()
    for kept in (0, 20, len(content) // 2, len(content) * 4 // 5):
        path.write_bytes(content[:kept])
        with pytest.raises(WhatwhereError, match=rf"Cannot read the image .*a\{suffix}"):
            read_image(path)


@pytest.mark.parametrize(
    ("files", "names"),
    [
        (["f1.png", "F2.PNG", "f10.JPG"], ["f1", "F2", "f10"]),
        (["9.75.png", "10.25.png", "10.5.png"], ["9.75", "10.25", "10.5"]),
        (["a.jpg", "a.png", "a_2.png"], ["a", "a_3", "a_2"]),
    ],
)
def test_folders_are_ordered_and_named(tmp_path, files, names):
    for index, file in enumerate(files):
        Image.new("L", (8, 8), index * 50).save(tmp_path / file)
    for stray in ("._f1.png", ".DS_Store", "Thumbs.db"):
        (tmp_path / stray).write_bytes(b"\0")
    (clip,) = Recording.open(tmp_path).clips
    assert [frame.name for frame in clip.frames] == names
    assert [frame.load()[0, 0, 0] for frame in clip.frames] == [0, 50, 100]
    assert Recording.open(tmp_path / files[0]).frame_count == 1


def test_photographs_that_cannot_be_read_are_not_passed_over_in_silence(tmp_path):
    for name in ("a.DNG", "b.HEIC"):
        (tmp_path / name).touch()
    for path in (tmp_path, tmp_path / "b.HEIC"):
        with pytest.raises(WhatwhereError, match="export them as JPEG"):
            Recording.open(path)
    Image.new("L", (8, 8)).save(tmp_path / "a.JPG")
    assert Recording.open(tmp_path).notes[0].startswith("Left out 1 of the photographs")


def test_frame_names_are_safe_on_any_file_system():
    assert frame_names(["12:30", "a", "A", "..", ""]) == ["12_30", "a", "A_2", "_.", "_"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent", "does not exist"), ("", "no images"), ("notes.txt", "is not a"), ("sub/a.png", "not an image")],
)
def test_unusable_paths_are_explained(tmp_path, name, message):
    (tmp_path / "sub").mkdir()
    for file in ("notes.txt", "sub/a.png"):
        (tmp_path / file).write_text("text")
    with pytest.raises(WhatwhereError, match=message):
        Recording.open(tmp_path / name)
