import math

import pytest
import torch

from whatwhere.discovery.paper.network import PaperNetwork
from whatwhere.discovery.paper.recipe import PaperRecipe
from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera


@pytest.fixture
def network():
    torch.manual_seed(0)
    return PaperNetwork(PaperRecipe(width=0.1), scale=4.5).eval().requires_grad_(False)


def test_full_width_has_about_the_published_number_of_weights():
    with torch.device("meta"):
        network = PaperNetwork(PaperRecipe(), scale=1.0)
    counts = {name: sum(p.numel() for p in module.parameters()) for name, module in network.named_children()}
    assert counts == pytest.approx({"objects": 9.5e6, "depth": 6.4e6, "imagination": 5.5e6}, rel=0.08)


@pytest.mark.parametrize(("height", "width"), [(128, 128), (37, 150), (1, 3)])
def test_at_any_size_it_starts_with_flat_depth_and_faint_masks(network, height, width):
    percept = network.perceive(torch.rand(2, 3, height, width), Camera.from_fov(width, height, 1.5))
    assert percept.masks.shape == (2, 4, height, width)
    assert percept.codes.shape == (2, 3, 64)
    torch.testing.assert_close(percept.masks.sum(1), torch.ones(2, height, width))
    torch.testing.assert_close(percept.log_yaw.exp().sum(-1), torch.ones(2, 3))
    torch.testing.assert_close(percept.depth, torch.full((2, height, width), 4.5), rtol=0.25, atol=0)
    assert percept.masks[:, 0].min() > 0.95


def test_positions_reach_54_degrees_and_7_2_paper_units_at_most(network):
    network.objects.position_head.bias.copy_(torch.tensor([50.0, 0.0, 50.0]))
    position = network.perceive(torch.rand(1, 3, 16, 16), Camera.from_fov(16, 16, math.pi / 2)).positions[0, 0]
    assert math.degrees(math.atan2(position[0], position[2])) == pytest.approx(54, abs=1e-3)
    assert position.norm().item() == pytest.approx(7.2 * 4.5 / 2.3, rel=1e-4)


def test_triplets_are_perceived_as_single_images_are(network):
    images, camera = torch.rand(2, 3, 3, 16, 24), Camera.from_fov(24, 16, 1.5)
    for frame, percept in enumerate(network.perceive_triplets(images, camera)):
        alone = network.perceive(images[:, frame], camera)
        for field in ("depth", "codes", "positions", "log_yaw", *(["masks"] if frame == 1 else [])):
            torch.testing.assert_close(getattr(percept, field), getattr(alone, field), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("change", [{"width": 0}, {"slots": -1}, {"batch": 1}, {"learning_rate": math.nan}])
def test_impossible_settings_are_refused_by_name(change):
    with pytest.raises(WhatwhereError, match=next(iter(change))):
        PaperRecipe(**change)
