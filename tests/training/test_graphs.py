"""Without a GPU: what CUDA graphs record must neither read values back nor copy from the host."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.rivals.learner import RIVALS
from whatwhere.discovery.fast.batches import make_batch, vary
from whatwhere.discovery.fast.cutouts import SIDE
from whatwhere.discovery.fast.lessons import Lesson, Stack
from whatwhere.discovery.fast.losses import map_losses, pair_losses
from whatwhere.discovery.fast.network import FastNetwork
from whatwhere.discovery.fast.recipe import FastRecipe
from whatwhere.geometry.camera import Camera


class NoHostTensors(TorchDispatchMode):
    """For use on the meta device, whose tensors have no values to read."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        assert all(each.is_meta or each.ndim == 0 for each in tensors), operation
        return operation(*args, **kwargs or {})


@pytest.fixture(autouse=True)
def autocast_on_meta(monkeypatch):
    autocast = torch.autocast
    monkeypatch.setattr(torch, "autocast", lambda _kind, **options: autocast("cpu", **options))


def test_the_fast_recipe_s_step_can_be_recorded():
    recipe, camera = FastRecipe(), Camera.from_fov(32, 32, 1.2)
    network, blank = FastNetwork(recipe, 1.0).to("meta"), np.zeros((32, 32), np.uint8)
    pairs, turns = np.zeros((1, 2, SIDE, SIDE, 4), np.uint8), np.zeros(1, np.float32)
    lesson = Lesson(np.dstack([blank] * 3), blank, blank, blank.astype(np.float16), blank, pairs, turns)
    lessons = Stack.of([lesson] * 4, "meta")
    network.maps(make_batch(lessons).images, camera)  # The rehearsal, which leaves the rays on the device.
    with NoHostTensors():
        batch = make_batch(vary(lessons, camera, recipe, scarcity=0.5))
        terms = map_losses(network.maps(batch.images, camera), batch, recipe)
        sum((terms | pair_losses(network.reader, batch, recipe)).values()).backward()


@pytest.mark.parametrize("name", ["slot-attention", "monet", "genesis"])
def test_a_rival_s_step_can_be_recorded(name):
    network, images = RIVALS[name].network(32).to("meta"), torch.empty(2, 3, 32, 32, device="meta")
    with NoHostTensors():
        sum(network.losses(images).values()).backward()
