import math
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F

from whatwhere.discovery.imagination import Imagination
from whatwhere.discovery.losses import map_loss, prediction_losses
from whatwhere.discovery.paper.network import PaperNetwork
from whatwhere.discovery.paper.recipe import PaperRecipe
from whatwhere.discovery.percept import Percept
from whatwhere.discovery.triplets import Triplets
from whatwhere.geometry.camera import Camera
from whatwhere.geometry.rigid import body_motion

CAMERA = Camera.from_fov(24, 16, 1.5)
UP = torch.tensor([0.0, -1.0, 0.0])
PANS = torch.tensor([-0.1, 0.0, 0.15])
PLACES = torch.tensor([[-0.1, 0.0, 0.05], [0.0, 0.0, 0.0], [0.2, 0.02, 0.1]])


@pytest.fixture
def triplets():
    torch.manual_seed(0)
    poses = body_motion(torch.zeros(3, 3), PLACES, PANS[:, None] * UP)
    return Triplets(torch.rand(2, 3, 3, 16, 24), poses.expand(2, -1, -1, -1), UP.expand(2, -1))


@pytest.fixture
def network():
    torch.manual_seed(0)
    return SimpleNamespace(imagination=Imagination((8, 8), downscale=2))


def random_percept(count):
    return Percept(
        masks=(30 * torch.randn(2, 1 + count, 16, 24)).softmax(1).requires_grad_(),
        depth=(2 + torch.rand(2, 16, 24)).requires_grad_(),
        codes=(0.3 * torch.randn(2, count, 16)).requires_grad_(),
        positions=(0.2 * torch.randn(2, count, 3) + torch.tensor([0, 0, 2.0])).requires_grad_(),
        log_yaw=(5 * torch.randn(2, count, 120)).log_softmax(-1).requires_grad_(),
        present=torch.ones(2, count, dtype=torch.bool),
    )


def test_each_term_reaches_the_weights_that_it_should_and_no_others(triplets):
    network = PaperNetwork(PaperRecipe(width=0.05), scale=3.0)
    objects = network.objects
    parts = {
        "depth": network.depth,
        "imagination": network.imagination,
        "encoder": torch.nn.ModuleList([objects.stem, objects.fine, objects.pyramid, objects.coarse, objects.lstm]),
        "codes": objects.code_head,
        "positions": objects.position_head,
        "yaws": objects.yaw_head,
        "masks": torch.nn.ModuleList([objects.decoder, objects.stem_skip]),
    }
    losses = prediction_losses(network, triplets, network.perceive_triplets(triplets.images, CAMERA), CAMERA, 3.0)
    reached = {}
    for name, loss in losses.items():
        network.zero_grad()
        loss.backward(retain_graph=True)
        reached[name] = {
            part
            for part, module in parts.items()
            if any(p.grad is not None and p.grad.any() for p in module.parameters())
        }
        if name == "image":
            assert all(p.grad is not None and p.grad.isfinite().all() for p in network.parameters())
    assert reached == {
        "image": set(parts),
        "depth": set(parts),
        "location": {"encoder", "codes", "positions"},
        "yaw": {"encoder", "codes", "yaws"},
        "contrast": {"encoder", "codes", "positions"},
        "centroid": {"encoder", "codes", "positions", "masks", "depth"},
        "map": {"encoder", "codes", "masks"},
    }


def steady_object(triplets, frame, *, swerve=0.0, spin=0.0):
    """One object at a constant velocity and turn rate, seen from the triplets' cameras."""
    place = torch.tensor([0.5 + 0.1 * frame + swerve, 0.2, 3.0 - 0.2 * frame, 1.0])
    position = (triplets.T_world_camera[:, frame].inverse() @ place)[:, None, :3]
    yaw = 1.0 + 0.3 * frame + spin - PANS[frame]
    log_yaw = (5 * (torch.arange(120) * 2 * math.pi / 120 - yaw).cos()).log_softmax(-1).expand(2, 1, -1)
    return replace(random_percept(1), positions=position, log_yaw=log_yaw, codes=torch.full((2, 1, 16), 2.0))


def test_steady_motion_costs_least(network, triplets):
    def losses(**change):
        percepts = steady_object(triplets, 0), steady_object(triplets, 1), steady_object(triplets, 2, **change)
        return {k: v.item() for k, v in prediction_losses(network, triplets, percepts, CAMERA, scale=4.6).items()}

    steady = losses()
    assert steady["location"] == pytest.approx(0, abs=1e-10)
    # At this scale a paper unit is 2 long, and the term is a mean over three axes.
    assert losses(swerve=0.6)["location"] == pytest.approx(0.3**2 / 3, rel=1e-4)
    assert steady["yaw"] < min(losses(spin=0.05)["yaw"], losses(spin=-0.05)["yaw"])


@pytest.mark.parametrize(("offset", "distance"), [(0.2, 0.6), (5.0, 1.0)])
def test_contrast_rewards_l1_distance_up_to_delta(network, triplets, offset, distance):
    percepts = [steady_object(triplets, frame) for frame in range(3)]
    percepts[1].positions[1] += offset
    losses = prediction_losses(network, triplets, percepts, CAMERA, scale=2.3)
    assert losses["contrast"].item() == pytest.approx(-distance / 3, rel=1e-4)


def test_the_centroid_term_is_the_distance_from_the_masks_mean_point(network, triplets):
    mask = torch.zeros(2, 16, 24)
    mask[:, 6:10, 8:16] = 0.5
    current = replace(
        random_percept(1),
        masks=torch.stack([1 - mask, mask], dim=1),
        depth=torch.full((2, 16, 24), 2.0),
        positions=torch.tensor([0.0, 0.0, 2.6]).expand(2, 1, 3),
    )
    losses = prediction_losses(network, triplets, (current,) * 3, CAMERA, scale=2.3)
    assert losses["centroid"].item() == pytest.approx(0.6**2 / 3, rel=1e-4)


def test_the_map_term_worked_by_hand():
    masks = torch.tensor([0.3, 0.5, 0.2, 0.0])[None, :, None, None].expand(2, -1, 16, 24)
    expected = 128**2 * (1e-4 + 0.5 * 0.2) + (0.5 - 0.1) + (0.2 - 0.1)
    assert map_loss(replace(random_percept(3), masks=masks)).item() == pytest.approx(expected, rel=1e-5)


def test_no_term_depends_on_the_unit_of_length(network, triplets):
    percepts = [random_percept(2) for _ in range(3)]
    poses = triplets.T_world_camera.clone()
    poses[..., :3, 3] *= 1000
    larger = [replace(each, depth=1000 * each.depth, positions=1000 * each.positions) for each in percepts]
    torch.testing.assert_close(
        prediction_losses(network, replace(triplets, T_world_camera=poses), larger, CAMERA, 2500.0),
        prediction_losses(network, triplets, percepts, CAMERA, 2.5),
        rtol=1e-3,
        atol=1e-5,
    )


def test_padding_changes_no_term(network, triplets):
    def padded(percept):
        slots = (F.pad(each, (0, 0, 0, 2), value=0.1) for each in (percept.codes, percept.positions, percept.log_yaw))
        return Percept(F.pad(percept.masks, (0, 0, 0, 0, 0, 2)), percept.depth, *slots, F.pad(percept.present, (0, 2)))

    percepts = [random_percept(2) for _ in range(3)]
    torch.testing.assert_close(
        prediction_losses(network, triplets, [padded(each) for each in percepts], CAMERA, 2.5),
        prediction_losses(network, triplets, percepts, CAMERA, 2.5),
        rtol=1e-4,
        atol=1e-5,
    )


@pytest.mark.parametrize("counts", [(0, 0, 0), (0, 2, 0), (2, 0, 3), (1, 4, 2)])
def test_any_object_counts_give_finite_float32_terms_under_autocast(network, triplets, counts):
    percepts = [random_percept(count) for count in counts]
    exact = prediction_losses(network, triplets, percepts, CAMERA, 2.5)
    with torch.autocast("cpu", torch.bfloat16):
        losses = prediction_losses(network, triplets, percepts, CAMERA, 2.5)
    sum(losses.values()).backward()
    for name, loss in losses.items():
        torch.testing.assert_close(loss, exact[name], rtol=0.01 if name in ("image", "depth") else 1e-6, atol=0)
    gradients = [field.grad for percept in percepts for field in vars(percept).values() if field.grad is not None]
    assert all(gradient.isfinite().all() for gradient in gradients)
