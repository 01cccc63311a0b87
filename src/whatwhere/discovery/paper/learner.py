"""Trains the paper's networks on the paper's objective."""

import numpy as np
import torch
from torch import Tensor, nn

from whatwhere.discovery.losses import image_loss, prediction_losses
from whatwhere.discovery.paper.network import PaperNetwork
from whatwhere.discovery.paper.recipe import PaperRecipe
from whatwhere.discovery.triplets import sample_triplets
from whatwhere.discovery.views import Views
from whatwhere.training.devices import mixed_precision

ADAM_EPSILON = 1e-6
LARGEST_GRADIENT = 1.0
LARGEST_DEPTH_GRADIENT = 2.5


class PaperLearner:
    """The `paper` recipe's side of the training loop."""

    def __init__(
        self, network: PaperNetwork, views: Views, recipe: PaperRecipe, *, seed: int, device: torch.device
    ) -> None:
        self.network = network.to(device)
        self.optimizer = torch.optim.Adam(network.parameters(), recipe.learning_rate, eps=ADAM_EPSILON, fused=True)
        self._views, self._recipe, self._seed, self._device = views, recipe, seed, device
        self._figures: dict[str, Tensor] = {}

    def learning_rate(self, progress: float) -> float:
        """Constant, as in the paper."""
        return self._recipe.learning_rate

    def losses(self, progress: float) -> dict[str, Tensor]:
        """Every term of the objective on a fresh batch."""
        # Batch norm's step count is saved with the weights, so a resumed run does not see the same batches again.
        step = int(self.network.get_buffer("objects.stem.1.num_batches_tracked"))
        rng = np.random.default_rng([self._seed, step])
        triplets = sample_triplets(self._views, self._recipe.batch, rng, self._device)
        self.network.train()
        with mixed_precision(self._device):
            percepts = self.network.perceive_triplets(triplets.images, self._views.camera)
            losses = prediction_losses(self.network, triplets, percepts, self._views.camera, self.network.scale)
        self._figures = {
            "foreground": 1 - percepts[1].masks[:, 0].detach().mean(),
            "copy_image": image_loss(triplets.images[:, 1], triplets.images[:, 2]),
        }
        return losses

    def clip_gradients(self) -> None:
        """Clip each gradient's value, not their norm."""
        nn.utils.clip_grad_value_(self.network.depth.parameters(), LARGEST_DEPTH_GRADIENT)
        others = [*self.network.objects.parameters(), *self.network.imagination.parameters()]
        nn.utils.clip_grad_value_(others, LARGEST_GRADIENT)

    def figures(self) -> dict[str, float]:
        """On the last batch: the share of pixels given to objects, and the image loss of copying the current frame."""
        return {name: float(value) for name, value in self._figures.items()}
