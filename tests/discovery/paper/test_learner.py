import pytest
import torch

from whatwhere.discovery.losses import prediction_losses
from whatwhere.discovery.paper.learner import PaperLearner
from whatwhere.discovery.paper.network import PaperNetwork
from whatwhere.discovery.paper.recipe import PaperRecipe
from whatwhere.discovery.triplets import load_triplets
from whatwhere.discovery.views import Views
from whatwhere.recordings.recording import Clip, Recording
from whatwhere.sim.rooms import RoomSettings, room_clip
from whatwhere.training.loop import fit


@pytest.fixture(scope="module")
def views():
    frames, _ = room_clip(RoomSettings(width=48, height=32, frames=3), seed=0, index=0)
    return Views(Recording([Clip("", frames, None)]), frames[0].camera)


@pytest.fixture
def learner(views):
    torch.manual_seed(0)
    recipe = PaperRecipe(width=0.05, batch=2, learning_rate=2e-3)
    return PaperLearner(PaperNetwork(recipe, 4.5), views, recipe, seed=0, device=torch.device("cpu"))


def test_training_lowers_the_image_loss(learner, views, tmp_path):
    triplets = load_triplets(views, [(0, [0, 1, 2]), (0, [2, 1, 0])], "cpu")

    @torch.no_grad()
    def image_loss():
        percepts = learner.network.perceive_triplets(triplets.images, views.camera)
        return prediction_losses(learner.network, triplets, percepts, views.camera, 4.5)["image"]

    before = image_loss()
    history = fit(learner, folder=tmp_path, seconds=600, steps=80, quiet=True)
    assert image_loss() < 0.7 * before
    assert {"image", "depth", "location", "yaw", "contrast", "centroid", "map", "foreground"} <= history[-1].keys()


def test_gradients_are_clipped_by_value_and_less_in_the_depth_network(learner):
    for parameter in learner.network.parameters():
        parameter.grad = torch.full_like(parameter, -9.0)
    learner.clip_gradients()
    largest = {
        name: max(p.grad.abs().max() for p in part.parameters()) for name, part in learner.network.named_children()
    }
    assert largest == {"depth": 2.5, "objects": 1.0, "imagination": 1.0}
