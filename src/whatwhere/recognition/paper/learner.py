"""Trains one column on the free energy, the paper's equation (4)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, UInt8
from torch import Tensor

from whatwhere.recognition.paper.multipliers import Multipliers
from whatwhere.recognition.paper.negatives import colour_mixes, recoloured
from whatwhere.recognition.paper.network import LATENT, ColumnNetwork, Images, as_images, squared_error
from whatwhere.recognition.paper.recipe import PaperRecipe
from whatwhere.recognition.paper.views import Orbit, actions
from whatwhere.training.graphs import ReplayedLosses

CONSTRAINTS = ("reconstruction", "prediction", "identity")
STEPS_PER_DRAW = 256  # Batches are drawn many at a time, which spares a GPU most of its small kernels.
RANGE_WEIGHT = 3.0  # Of the read-out's error in log range, against its error in radians.


@dataclass(frozen=True, eq=False)
class Examples:
    """Everything that a column learns from."""

    pictures: UInt8[np.ndarray, "n 64 64 3"]
    T_object_camera: Float[np.ndarray, "n 4 4"]
    orbit: Orbit
    negatives: UInt8[np.ndarray, "m 64 64 3"]


@dataclass(frozen=True, eq=False)
class Batch:
    """Random views, of which each is paired with the one before it, and twice as many images of other things."""

    images: Images
    actions: Float[Tensor, "n 7"]
    """To each view from the one before it; to the first from the last."""
    coordinates: Float[Tensor, "n 2"]
    negatives: Float[Tensor, "2*n 3 64 64"]
    negative_weights: Float[Tensor, "2*n"]
    noise: Float[Tensor, "2 n 8"]


class ColumnLearner:
    """The `paper` recipe's side of the training loop. Its examples stay on the device."""

    def __init__(
        self, network: ColumnNetwork, examples: Examples, recipe: PaperRecipe, *, seed: int, device: torch.device
    ) -> None:
        self.network, self._recipe = network.to(device), recipe
        self.optimizer = torch.optim.Adam(network.parameters(), recipe.learning_rate, amsgrad=True, fused=True)
        self.multipliers = Multipliers(
            (recipe.reconstruction_multiplier, recipe.prediction_multiplier, recipe.identity_multiplier),
            (recipe.tolerance, recipe.tolerance, recipe.identity_tolerance),
            device,
        )
        size = recipe.cpu_batch if device.type == "cpu" else recipe.gpu_batch
        self._batches = batches(examples, size, torch.Generator(device).manual_seed(seed))
        self._losses = ReplayedLosses(self._weighted_terms, network.parameters())
        self._errors = torch.zeros(len(CONSTRAINTS), device=device)  # Before their weights, from the last step.

    def learning_rate(self, progress: float) -> float:
        """Constant, and then falling to zero."""
        return self._recipe.learning_rate * min(1.0, (1 - progress) / self._recipe.decay_share)

    def losses(self, progress: float) -> dict[str, Tensor]:
        """The weighted terms on a fresh batch."""
        terms = self._losses(self.multipliers.values, *vars(next(self._batches)).values())
        self.multipliers.update(self._errors)
        return terms

    def clip_gradients(self) -> None:
        """The paper clips nothing."""

    def figures(self) -> dict[str, float]:
        """The multipliers."""
        values = zip(CONSTRAINTS, self.multipliers.values.tolist(), strict=True)
        return {f"{name}_multiplier": value for name, value in values}

    def _weighted_terms(self, multipliers: Float[Tensor, "3"], *batch: Tensor) -> dict[str, Tensor]:
        terms, recipe = free_energy_terms(self.network, Batch(*batch)), self._recipe
        errors = torch.stack([terms[name] for name in CONSTRAINTS])
        self._errors.copy_(errors.detach())
        terms |= dict(zip(CONSTRAINTS, multipliers * errors, strict=True))
        weights = {"identity": recipe.identity_scale, "transition": recipe.transition_weight}
        return terms | {name: terms[name] * by for name, by in (weights | {"prior": recipe.prior_weight}).items()}


def free_energy_terms(network: ColumnNetwork, batch: Batch) -> dict[str, Tensor]:
    """Each term's mean over the batch, before its weight. The read-out's term trains the read-out alone."""
    count = len(batch.images)
    beliefs, logits = network.encoder(torch.cat([batch.images, batch.negatives]))
    posterior = beliefs[:count]
    codes = posterior.sample(batch.noise[0])
    predicted = network.transition(codes.roll(1, dims=0), batch.actions)
    reconstructed, imagined = network.decoder(torch.cat([codes, predicted.sample(batch.noise[1])])).chunk(2)
    misses, false_alarms = F.softplus(-logits[:count]), F.softplus(logits[count:]) * batch.negative_weights
    range_errors, elevation_errors = (network.readout(posterior.mean.detach()) - batch.coordinates).abs().mean(0)
    return {
        "reconstruction": squared_error(reconstructed, batch.images).mean(),
        "prediction": squared_error(imagined, batch.images).mean(),
        "identity": (misses.mean() + false_alarms.mean()) / 2,
        "transition": predicted.divergence(posterior).mean(),
        "prior": posterior.complexity().mean(),
        "readout": RANGE_WEIGHT * range_errors + elevation_errors,
    }


def batches(examples: Examples, size: int, generator: torch.Generator) -> Iterator[Batch]:
    """Endless batches on the generator's device. Half the negatives are recoloured: some others, some the object."""
    device, half = generator.device, size // 2
    pictures, others, poses, coordinates = (
        torch.from_numpy(array).to(device)
        for array in (
            examples.pictures,
            examples.negatives,
            examples.T_object_camera,
            examples.orbit.coordinates(examples.T_object_camera).astype(np.float32),
        )
    )
    always = torch.ones(2 * size - half, device=device)

    def draw() -> Iterator[Batch]:
        views = torch.randint(len(pictures), (STEPS_PER_DRAW, size), generator=generator, device=device)
        strangers = torch.randint(len(others), (STEPS_PER_DRAW, len(always)), generator=generator, device=device)
        moves = actions(poses[views.roll(1, dims=1)], poses[views], examples.orbit.far)
        noise = torch.randn((STEPS_PER_DRAW, 2, size, LATENT), generator=generator, device=device)
        mixes, targets = colour_mixes(STEPS_PER_DRAW * size, generator).split(size), coordinates[views]
        for step in range(STEPS_PER_DRAW):
            images, foreign = as_images(pictures[views[step]]), as_images(others[strangers[step]])
            mixed, changed = recoloured(torch.cat([images[:half], foreign[size:]]), mixes[step])
            negatives, weights = torch.cat([mixed, foreign[:size]]), torch.cat([changed[:half], always])
            yield Batch(images, moves[step], targets[step], negatives, weights, noise[step])

    while True:
        yield from draw()
