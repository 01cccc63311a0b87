"""CUDA against the CPU."""

from copy import deepcopy

import numpy as np
import pytest
import torch

from whatwhere.discovery.fast.batches import make_batch
from whatwhere.discovery.fast.lessons import Stack
from whatwhere.discovery.fast.losses import map_losses, pair_losses
from whatwhere.discovery.fast.recipe import FastRecipe
from whatwhere.discovery.fast.teacher import Teacher
from whatwhere.discovery.fast.variations import mirrored, pasted, turned
from whatwhere.discovery.losses import prediction_losses
from whatwhere.discovery.model import SHIPPED_MODEL, load_model
from whatwhere.discovery.paper.network import PaperNetwork
from whatwhere.discovery.paper.recipe import PaperRecipe
from whatwhere.discovery.segmenter import Segmenter
from whatwhere.discovery.survey import survey
from whatwhere.discovery.train import train
from whatwhere.discovery.triplets import load_triplets
from whatwhere.evaluation.evaluate import evaluate
from whatwhere.geometry.camera import Camera, unproject
from whatwhere.geometry.splat import splat
from whatwhere.recordings.recording import Recording
from whatwhere.sim.simulate import simulate
from whatwhere.training.devices import mixed_precision
from whatwhere.training.graphs import ReplayedLosses
from whatwhere.training.muon import Muon

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")

DEVICES = ("cpu", "cuda")


@pytest.fixture(scope="module")
def rooms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rooms")
    simulate("rooms", folder, clips=4, seed=100, quiet=True)
    return Recording.open(folder)


@pytest.fixture(scope="module")
def found(rooms):
    return survey(rooms, FastRecipe().pixels)


@pytest.fixture(scope="module")
def lessons(found):
    config, network = load_model(SHIPPED_MODEL)
    return Teacher(found, config.recipe.search, 0).teach(0, 12, network)


def gradient(network):
    return torch.cat([each.grad.flatten().cpu() for each in network.parameters() if each.grad is not None])


def relative_error(found, expected):
    return float((found.detach().cpu().float() - expected.detach().float()).norm() / expected.detach().float().norm())


def test_the_splat_and_its_gradient_stay_float32_under_autocast():
    torch.manual_seed(0)
    camera, results = Camera.from_fov(48, 32, 1.2), []
    parts = (torch.rand(2, 3, 32, 48), unproject(2 + torch.rand(2, 2, 32, 48), camera) + 0.1, torch.rand(2, 2, 32, 48))
    for device in DEVICES:
        values, points, weights = (part.to(device, copy=True).requires_grad_() for part in parts)
        with mixed_precision(device):
            drawn = splat(values, points, weights, camera, 1.0)
        (drawn.values * drawn.coverage[:, None]).square().sum().backward()
        results.append([drawn.values, drawn.depth, values.grad, points.grad, weights.grad])
    assert max(map(relative_error, results[1], results[0])) < 1e-3


def test_varied_batches_agree(lessons, found):
    torch.manual_seed(0)
    camera, draws, batches = found.views.camera, torch.rand(len(lessons), 6), []
    for device in DEVICES:
        stack, drawn = Stack.of(lessons, device), draws.to(device)
        varied = pasted(mirrored(stack), stack, drawn[:, 0], 2 * drawn[:, 1] - 1)
        batches.append(vars(make_batch(turned(varied, camera, drawn[:, 2:5] / 5, drawn[:, 5] / 5))))
    for name, expected in batches[0].items():
        assert relative_error(batches[1][name], expected) < 0.02, name


def test_a_replayed_step_in_bfloat16_has_the_cpu_s_float32_terms_and_gradient(lessons, found):
    config, network = load_model(SHIPPED_MODEL)
    on_gpu, camera = deepcopy(network).cuda(), found.views.camera

    def losses(network, *stack):
        batch = make_batch(Stack(*stack))
        with torch.autocast("cuda", torch.bfloat16):
            terms = map_losses(network.maps(batch.images, camera), batch, config.recipe)
            return terms | pair_losses(network.reader, batch, config.recipe)

    replayed = ReplayedLosses(lambda *stack: losses(on_gpu, *stack), on_gpu.parameters())
    for some in (lessons[:6], lessons[6:]):
        network.zero_grad()
        expected = losses(network, *Stack.of(some))
        sum(expected.values()).backward()
        torch.testing.assert_close(
            replayed(*Stack.of(some, "cuda")), expected, rtol=0.05, atol=0.002, check_device=False
        )
        assert torch.cosine_similarity(gradient(on_gpu), gradient(network), dim=0) > 0.95


def test_muon_takes_the_cpu_s_steps():
    torch.manual_seed(0)
    start, gradients, moves = torch.randn(32, 16, 3, 3), torch.randn(3, 32, 16, 3, 3), []
    for device in DEVICES:
        weight = start.to(device, copy=True, memory_format=torch.channels_last).requires_grad_()
        optimizer = Muon([weight], 0.1, 0.03)
        for each in gradients:
            weight.grad = torch.empty_like(weight).copy_(each)
            optimizer.step()
        moves.append(weight.cpu() - start)
    assert relative_error(moves[1], moves[0]) < 0.05


def test_the_paper_s_objective_agrees(found):
    torch.manual_seed(0)
    network, camera, terms = PaperNetwork(PaperRecipe(width=0.25), found.scale).eval(), found.views.camera, []
    for device in DEVICES:
        triplets = load_triplets(found.views, [(0, [0, 1, 2]), (1, [4, 3, 2])], device)
        with torch.autocast("cuda", torch.bfloat16):
            percepts = network.to(device).perceive_triplets(triplets.images, camera)
            terms.append(prediction_losses(network, triplets, percepts, camera, found.scale))
    torch.testing.assert_close(terms[1], terms[0], rtol=0.03, atol=0.01, check_device=False)


def test_segmenting_and_predicting_score_as_on_the_cpu(rooms):
    expected, scores = (evaluate(rooms, Segmenter.pretrained(device=device), predictions=8) for device in DEVICES)
    assert scores.single_images.iou == pytest.approx(expected.single_images.iou, abs=0.02)
    assert scores.single_images.abs_rel == pytest.approx(expected.single_images.abs_rel, rel=0.05)
    assert scores.prediction.error == pytest.approx(expected.prediction.error, rel=0.1)


@pytest.mark.parametrize("recipe", [FastRecipe(), PaperRecipe(width=0.25, batch=4)], ids=["fast", "paper"])
def test_a_model_trained_on_cuda_runs_on_the_cpu(rooms, tmp_path, recipe):
    result = train(rooms, tmp_path, recipe=recipe, steps=30, quiet=True)
    image = rooms.clips[0].frames[0].load()
    assert result.segmenter.device.type == "cuda"
    assert "image" in set().union(*result.history)
    depths = [segmenter(image).depth for segmenter in (result.segmenter, Segmenter.load(tmp_path, device="cpu"))]
    assert np.median(np.abs(depths[0] / depths[1] - 1)) < 0.01
