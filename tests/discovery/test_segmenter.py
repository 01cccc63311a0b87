import json
import math

import numpy as np
import pytest
import torch
from PIL import Image

from whatwhere.discovery.model import ModelConfig, build_network, named_recipe
from whatwhere.discovery.paper.recipe import PaperRecipe
from whatwhere.discovery.percept import Percept
from whatwhere.discovery.segmentation import segmentation_of
from whatwhere.discovery.segmenter import Segmenter
from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.sim.rooms import room_clip
from whatwhere.sim.settings import RoomSettings
from whatwhere.training.model_folder import save_model

CAMERA = Camera.from_fov(32, 32, math.pi / 2)
TINY = PaperRecipe(width=0.05, pixels=32 * 32)


def percept_of(masks, present=None):
    count = len(masks) - 1
    log_yaw = torch.zeros(1, count, 8)
    log_yaw[..., 6] = 1
    present = torch.ones(count, dtype=torch.bool) if present is None else torch.tensor(present)
    depth, codes = torch.full((1, 32, 32), 4.0), torch.zeros(1, count, 10)
    return Percept(masks[None], depth, codes, torch.zeros(1, count, 3), log_yaw, present[None])


def untrained(recipe=TINY, camera=CAMERA):
    torch.manual_seed(0)
    config = ModelConfig(recipe, camera, 3.0, 1)
    return config, build_network(config)


def test_an_object_has_the_box_position_and_yaw_worked_out_by_hand():
    masks = torch.zeros(4, 32, 32)
    masks[3, 4:8, 20:28] = 0.8
    masks[0] = 1 - masks[3]
    found = segmentation_of(percept_of(masks, [False, True, True]), CAMERA, 32, 32)
    (only,) = found.objects
    assert (only.id, only.slot, only.box) == (1, 2, (20, 4, 8, 4))
    assert only.score == pytest.approx(0.8)
    assert only.position == pytest.approx((2.0, -2.5, 4.0))
    assert only.yaw == pytest.approx(-math.pi / 2)
    assert np.array_equal(found.masks, masks[3] > 0)


def test_no_objects_give_empty_masks():
    found = segmentation_of(percept_of(torch.ones(1, 32, 32)), CAMERA, 50, 20)
    assert (found.objects, found.masks.shape, found.depth.shape, found.masks.any()) == ((), (20, 50), (20, 50), False)


@pytest.mark.parametrize("size", [(320, 320), (333, 190), (20, 24)])
def test_resized_masks_follow_the_true_outline(size):
    def inside(camera):  # Signed distance to a circle that the image's border cuts, in working pixels.
        return 9 - (camera.pixels() * 32 / torch.tensor([camera.width, camera.height]) - torch.tensor([26, 12])).norm(
            dim=-1
        )

    chance = inside(CAMERA).sigmoid()
    found = segmentation_of(percept_of(torch.stack([1 - chance, chance])), CAMERA, *size)
    distance = inside(CAMERA.resized(*size)).numpy()
    clear = np.abs(distance) > 0.1
    clear[:, -size[0] // 64 :] = False  # Beyond the last pixel's centre, nothing is known.
    assert np.array_equal(found.masks[clear] == 1, distance[clear] > 0)
    rows, columns = np.nonzero(found.masks)
    assert found.objects[0].box == (columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1)


def test_arrays_pil_images_and_tensors_agree_at_the_callers_size():
    segmenter = Segmenter(*untrained())
    image = np.random.default_rng(0).integers(0, 256, (45, 101, 3), np.uint8)
    found = segmenter(image)
    assert found.masks.shape == found.depth.shape == (45, 101)
    assert found.depth.dtype == np.float32
    for same in (Image.fromarray(image), torch.from_numpy(image).permute(2, 0, 1) / 255):
        assert np.array_equal(segmenter(same).depth, found.depth)


@pytest.mark.parametrize(("size", "working"), [((8, 8), (32, 32)), ((640, 160), (64, 16)), ((1, 1), (32, 32))])
def test_images_are_brought_to_the_training_pixel_count_and_field_of_view(size, working):
    camera = Segmenter(*untrained()).look(np.zeros((*size[::-1], 3), np.uint8)).camera
    assert (camera.width, camera.height) == working
    assert camera.fx == pytest.approx(camera.width / 2)


def test_a_camera_of_another_size_is_refused():
    with pytest.raises(WhatwhereError, match=r"64x48.*32x32"):
        Segmenter(*untrained())(np.zeros((48, 64, 3), np.uint8), CAMERA)


@pytest.mark.parametrize("recipe", [TINY, named_recipe("fast")], ids=["paper", "fast"])
def test_a_saved_model_loads_as_it_was(tmp_path, recipe):
    config, network = untrained(recipe)
    save_model(tmp_path, config.to_json(), network)
    loaded, image = Segmenter.load(tmp_path), np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    assert loaded.config == config
    np.testing.assert_allclose(loaded(image).depth, Segmenter(config, network)(image).depth, rtol=1e-5)


@pytest.mark.parametrize("change", [{"recipe": "slow"}, {"settings": {"widht": 1}}, {"camera": None}])
def test_a_damaged_config_is_one_clear_error(tmp_path, change):
    config, network = untrained()
    save_model(tmp_path, config.to_json(), network)
    path = tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(WhatwhereError):
        Segmenter.load(tmp_path)


def test_images_looked_at_together_get_the_answers_that_they_get_alone():
    segmenter = Segmenter.pretrained()
    settings = [RoomSettings(frames=1, objects=count) for count in (1, 4)] + [RoomSettings(frames=1, height=64)]
    frames = [room_clip(each, 11, 0)[0][0] for each in settings]
    together = segmenter.look_at_all([frame.load() for frame in frames], [frame.camera for frame in frames])
    for frame, sight in zip(frames, together, strict=True):
        alone, found = segmenter(frame.load(), frame.camera), sight.segmentation()
        assert len(found.objects) == len(alone.objects)
        assert (found.masks == alone.masks).mean() > 0.995
