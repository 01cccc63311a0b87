import json
import math
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import look_at, sphere_directions
from whatwhere.recognition.capture.lesson import Lesson
from whatwhere.recognition.paper import column, negatives, network, views
from whatwhere.recognition.paper.inference import Ensemble
from whatwhere.recognition.paper.learner import ColumnLearner, batches, free_energy_terms
from whatwhere.recognition.paper.multipliers import RATE
from whatwhere.recognition.paper.recipe import PaperRecipe
from whatwhere.recordings.observation import Observation
from whatwhere.render.objects import OBJECTS, built_in_object
from whatwhere.render.renderer import render
from whatwhere.render.scene import bounds

PARTS = built_in_object(OBJECTS[0])
LESSON = Lesson([], bounds(PARTS), np.zeros((2, 3)), PARTS)
SMALL = PaperRecipe(views=8, cpu_batch=4, gpu_batch=4)


@pytest.fixture(scope="module")
def examples():
    return column.make_examples(LESSON, 16, 60, np.random.default_rng(0))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("column")
    column.teach(LESSON, folder, seconds=600, recipe=SMALL, steps=2)
    return folder


def test_an_action_is_the_next_camera_in_the_current_ones_frame():
    current, following = look_at(np.array([[0.0, -1, 0], [2, 0, 0]]), np.zeros(3))
    # The next camera is 2 to the right and 1 ahead, and has turned a quarter to its left: about its -y axis.
    action = views.actions(torch.from_numpy(current), torch.from_numpy(following), far=0.5)
    assert action.tolist() == pytest.approx([4, 0, 2, 0, -math.sqrt(0.5), 0, math.sqrt(0.5)], abs=1e-6)


def test_a_meshs_views_face_it_upright_from_the_papers_ranges(examples):
    poses = examples.T_object_camera
    offsets = LESSON.centre - poses[:, :3, 3]
    ranges = np.linalg.norm(offsets, axis=1)
    assert np.linalg.norm(LESSON.size) / 2 + 0.05 <= ranges.min() < ranges.max() <= 0.5
    np.testing.assert_allclose(poses[:, :3, 2] * ranges[:, None], offsets, atol=1e-9)
    np.testing.assert_allclose(poses[:, 2, 0], 0, atol=1e-9)
    assert (poses[:, 2, 1] < 0).all()


def test_crops_of_photographs_match_renderings_from_their_poses():
    camera, photographs = Camera(160, 120, 300, 300, 70, 65), []
    for direction in sphere_directions(6):
        T = look_at(LESSON.centre + 0.8 * direction, LESSON.centre + 0.02, up=(0, 1, 0))
        seen = render(PARTS, camera, T)
        image = views.as_bytes(seen.colour + (1 - seen.coverage[..., None]) * 0.8)
        photographs.append(Observation(image, camera, T, seen.instances > 0))
    lesson = replace(LESSON, views=photographs, parts=())
    orbit = views.Orbit.of(lesson)
    assert orbit.up[1] > 0.999
    for picture, T in views.affordable(views.object_views(lesson, orbit, np.random.default_rng(0)), 8, math.inf):
        truth = render(PARTS, views.CAMERA, T).colour
        assert ((picture / 255 - truth) ** 2).sum() < 0.1 * (truth**2).sum()


def test_a_batch_pairs_each_view_with_the_move_from_the_one_before(examples):
    batch = next(batches(examples, 5, torch.Generator().manual_seed(0)))
    shown = (batch.images.permute(0, 2, 3, 1) * 255).round().numpy()
    poses = examples.T_object_camera[[np.abs(examples.pictures - each).sum((1, 2, 3)).argmin() for each in shown]]
    moves = np.linalg.inv(np.roll(poses, 1, axis=0)) @ poses
    np.testing.assert_allclose(batch.actions[:, :3] * examples.orbit.far, moves[:, :3, 3], atol=1e-5)
    np.testing.assert_allclose(Rotation.from_quat(batch.actions[:, 3:]).as_matrix(), moves[:, :3, :3], atol=1e-5)
    assert len(batch.negatives) == len(batch.negative_weights) == 10


def test_a_recolouring_that_changes_nothing_is_no_negative():
    images = torch.tensor([[0.5, 0.5, 0.5], [0.9, 0.1, 0.1]])[..., None, None].expand(2, 3, 64, 64)
    swapped, changed = negatives.recoloured(images, torch.eye(3)[[1, 0, 2]].expand(2, 3, 3))
    assert swapped[1, :, 0, 0].tolist() == pytest.approx([0.1, 0.9, 0.1])
    assert changed.tolist() == [False, True]


def test_a_built_in_object_is_not_its_own_negative(examples, monkeypatch):
    shown = []
    monkeypatch.setattr(negatives, "KINDS", {"built-in": 1.0})
    monkeypatch.setattr(negatives, "_view", lambda parts, _rng: shown.append(bounds(parts)))
    views.affordable(negatives.negative_views(examples.pictures, PARTS, np.random.default_rng(0)), 100, math.inf)
    assert not any(np.allclose(box, bounds(PARTS)) for box in shown)


@pytest.mark.parametrize("threads", [1, 2])
def test_gradients_in_mixed_precision_are_those_of_float32(examples, monkeypatch, set_threads, threads):
    torch.manual_seed(0)
    model, batch = network.ColumnNetwork(), next(batches(examples, 4, torch.Generator().manual_seed(0)))
    set_threads(threads)
    mixed = torch.autograd.grad(sum(free_energy_terms(model, batch).values()), list(model.parameters()))
    monkeypatch.setattr(network, "mixed_precision", lambda _device: torch.enable_grad())
    exact = torch.autograd.grad(sum(free_energy_terms(model, batch).values()), list(model.parameters()))
    for one, other in zip(mixed, exact, strict=True):
        assert (one - other).norm() <= 0.25 * other.norm()


def test_the_readout_teaches_the_papers_networks_nothing(examples):
    model = network.ColumnNetwork()
    free_energy_terms(model, next(batches(examples, 2, torch.Generator().manual_seed(0))))["readout"].backward()
    assert {name.split(".")[0] for name, p in model.named_parameters() if p.grad is not None} == {"readout"}


def test_the_terms_have_the_published_weights_and_fall(examples):
    torch.manual_seed(0)
    model = network.ColumnNetwork()
    learner = ColumnLearner(model, examples, SMALL, seed=0, device=torch.device("cpu"))
    batch = next(batches(examples, 4, torch.Generator().manual_seed(0)))
    before, weighted = free_energy_terms(model, batch), learner.losses(0)
    for name, weight in {"reconstruction": 80, "prediction": 100, "transition": 50, "prior": 1}.items():
        torch.testing.assert_close(weighted[name], weight * before[name])
    violation = min(before["reconstruction"].item() / SMALL.tolerance - 1, 1)
    assert learner.figures()["reconstruction_multiplier"] == pytest.approx(80 + RATE * violation, abs=RATE / 50)
    for _ in range(30):
        learner.optimizer.zero_grad()
        sum(learner.losses(0).values()).backward()
        learner.optimizer.step()
    after = free_energy_terms(model, batch)
    assert all(after[name] < before[name] for name in ("reconstruction", "prediction", "identity"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_replayed_steps_have_the_terms_and_gradients_of_plain_ones(examples):
    torch.manual_seed(0)
    model = network.ColumnNetwork().cuda()
    learner = ColumnLearner(model, examples, SMALL, seed=0, device=torch.device("cuda"))
    same_batches = batches(examples, 4, torch.Generator("cuda").manual_seed(0))
    weights = {"reconstruction": 80, "prediction": 100, "identity": 3000, "transition": 50, "prior": 1, "readout": 1}
    for _ in range(3):
        learner.optimizer.zero_grad()
        plain = deepcopy(model)
        terms = {name: weights[name] * term for name, term in free_energy_terms(plain, next(same_batches)).items()}
        sum(terms.values()).backward()
        torch.testing.assert_close(learner.losses(0), terms, rtol=0.02, atol=0)
        gradients = (torch.cat([p.grad.flatten() for p in each.parameters()]) for each in (model, plain))
        assert torch.cosine_similarity(*gradients, dim=0) > 0.99
        learner.optimizer.step()


def test_teaching_leaves_only_a_model_that_loads_and_runs(folder):
    assert sorted(path.name for path in folder.iterdir()) == ["config.json", "model.safetensors"]
    config, taught = json.loads((folder / "config.json").read_text()), column.load(folder)
    assert (config["recipe"], config["training"]["step"]) == ("paper", 2)
    np.testing.assert_array_equal([taught.centre, taught.size], [LESSON.centre, LESSON.size])
    camera, T = Camera.from_fov(100, 80, 1.0), look_at(np.array([0.3, 0.1, 0.1]), LESSON.centre)
    inference = Ensemble({"box": taught}).begin()
    belief = inference.observe(Observation(views.as_bytes(render(PARTS, camera, T).colour), camera, T))
    assert sum(belief.probabilities.values()) == pytest.approx(1)
    assert np.isfinite(inference.expected_free_energy(look_at(sphere_directions(3), LESSON.centre))).all()
    assert inference.imagine(T, camera).shape == (80, 100, 3)


@pytest.mark.skipif(torch.cuda.is_available(), reason="A GPU's convolutions are not deterministic")
def test_the_seed_alone_decides_the_weights(folder, tmp_path):
    torch.manual_seed(123)
    column.teach(LESSON, tmp_path, seconds=600, recipe=SMALL, steps=2)
    assert (tmp_path / "model.safetensors").read_bytes() == (folder / "model.safetensors").read_bytes()


def test_too_short_a_budget_is_an_error_and_writes_nothing(tmp_path):
    with pytest.raises(WhatwhereError, match="no time to train"):
        column.teach(LESSON, tmp_path, seconds=1e-3, recipe=SMALL)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("fault", [{"recipe": "fast"}, {"ranges": [0.5, 0.1]}, {"ranges": None}, {"centre": [1]}])
def test_a_faulty_config_is_refused(folder, tmp_path, fault):
    (tmp_path / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | fault))
    with pytest.raises(WhatwhereError, match=r"damaged|not a column"):
        column.load(tmp_path)
