"""The fast recipe's training step: search a few more frames, then learn from recent lessons."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from whatwhere.discovery.fast.batches import make_batch
from whatwhere.discovery.fast.lessons import LessonShelf
from whatwhere.discovery.fast.losses import map_losses, pair_losses
from whatwhere.discovery.fast.network import FastNetwork
from whatwhere.discovery.fast.recipe import FastRecipe
from whatwhere.discovery.fast.teacher import Teacher
from whatwhere.discovery.losses import prediction_losses
from whatwhere.discovery.survey import Survey
from whatwhere.discovery.triplets import sample_triplets
from whatwhere.training.devices import mixed_precision
from whatwhere.training.muon import Muon

SEARCHED_TOGETHER = 24  # Frames; enough to keep every thread busy.
FIRST_LESSONS = 400  # No lesson is forgotten before there are this many, or one for every frame.
LARGEST_GRADIENT = 2.0
# The paper's other terms keep slots from collapsing, and this recipe has no slots.
PREDICTION_TERMS = ("image", "depth", "location", "yaw")


class FastLearner:
    def __init__(
        self, network: FastNetwork, survey: Survey, recipe: FastRecipe, *, folder: Path, seed: int, device: torch.device
    ) -> None:
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimizer = Muon(network.parameters(), recipe.learning_rate, recipe.weight_decay)
        self.survey, self.recipe, self.device = survey, recipe, device
        self.teacher = Teacher(survey, recipe.search, seed)
        self.shelf = LessonShelf(folder / "lessons", recipe.recent_share, recipe.most_lessons)
        self.rng = np.random.default_rng([seed, self.shelf.count])
        self.scarcity = max(0.0, 1 - len(self.teacher.frames) / recipe.few_frames)
        self.steps, self.searches_due, self.bodies = 0, 0.0, 0.0

    def learning_rate(self, progress: float) -> float:
        recipe = self.recipe
        return recipe.learning_rate * min(0.1 + progress / recipe.warm_up, 1.0, (1 - progress) / recipe.cool_down)

    def losses(self, progress: float) -> dict[str, Tensor]:
        recipe, network, camera = self.recipe, self.network, self.survey.views.camera
        self._search(progress)
        batch = make_batch(
            self.shelf.draw(recipe.batch, self.rng), camera, recipe, self.scarcity, self.rng, self.device
        )
        with mixed_precision(self.device):
            terms = map_losses(network.maps(batch.images, camera), batch, recipe)
            terms |= pair_losses(network.reader, batch, recipe)
            if self.steps % recipe.predict_every == 0 and progress >= recipe.guided_from:
                terms |= self._prediction_losses()
        self.steps += 1
        return terms

    def clip_gradients(self) -> None:
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), LARGEST_GRADIENT, foreach=True)

    def figures(self) -> dict[str, float]:
        return {"frames searched": self.shelf.count, "bodies a frame": self.bodies}

    def _search(self, progress: float) -> None:
        recipe, frames = self.recipe, len(self.teacher.frames)
        count = min(SEARCHED_TOGETHER, frames)
        wanted = progress < recipe.search_until and self.shelf.count < frames * (1 + recipe.most_passes * progress)
        self.searches_due += recipe.searches_per_step * wanted
        if self.searches_due < count and self.shelf.count > 0:
            return
        self.searches_due = 0
        lessons = self.teacher.teach(self.shelf.count, count, self.network if progress >= recipe.guided_from else None)
        for lesson in lessons:
            self.shelf.add(lesson)
        self.shelf.forget(keep_at_least=min(FIRST_LESSONS, frames))
        self.bodies = float(np.mean([lesson.masks.max() for lesson in lessons]))

    def _prediction_losses(self) -> dict[str, Tensor]:
        network, views = self.network, self.survey.views
        triplets = sample_triplets(views, self.recipe.triplets, self.rng, self.device)
        network.eval()  # So few images would upset the batch norms.
        current = network.perceive(triplets.images[:, 1], views.camera)
        network.unet.requires_grad_(False)
        previous, following = (network.perceive(triplets.images[:, n], views.camera) for n in (0, 2))
        network.unet.requires_grad_(True)
        network.train()
        terms = prediction_losses(network, triplets, (previous, current, following), views.camera, self.survey.scale)
        return {name: self.recipe.prediction_weight * terms[name] for name in PREDICTION_TERMS}
