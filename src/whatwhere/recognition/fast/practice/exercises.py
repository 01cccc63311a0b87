"""What each shared network is asked to do with a batch of sprites, and how it is marked."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor

from whatwhere.recognition.fast import networks
from whatwhere.recognition.fast.networks import CROP, FINDER_CROP, FINDER_RADIUS, FINDER_STRIDE, GREY, as_input
from whatwhere.recognition.fast.practice import collage
from whatwhere.recognition.fast.practice.collage import Cutouts, Dice, over, shrink
from whatwhere.training.devices import mixed_precision

VIEW_SHARPNESS = 20.0  # Nats for a unit of cosine between codes.
FINDER_SHARPNESS = 12.0
SCENE = 128
SCENE_OBJECTS = 8
SIZE_TOLERANCE = 0.33  # The deviation, in log radius, of the finder's answer about its own size.


@dataclass(frozen=True)
class Batch:
    """Looks, the template of each, and pictures to put behind them."""

    looks: Cutouts
    templates: Cutouts
    objects: Int[Tensor, "n"]
    close: Bool[Tensor, "n"]
    whole: Int[Tensor, "k"]
    """The indices of the looks that are not close."""
    pictures: Float[Tensor, "m 3 h w"]


def encoder_losses(encoder: networks.Encoder, batch: Batch) -> dict[str, Tensor]:
    """Pick each look's template from among other objects, other views, other colours and other rolls."""
    dice = Dice(len(batch.looks), batch.objects.device)
    roll, zero, one = dice.angle(), dice.normal(1e-6, 2), dice.normal(0.01).exp()
    looks, _ = _crops(batch, dice.normal(0.04, 2), dice.normal(0.055).exp(), roll + dice.normal(0.11))
    wrong = torch.where(dice.chance(0.4) > 0, math.pi, dice.uniform(0.55, 2 * math.pi - 0.55))
    templates = [_template(batch.templates, zero, one, angle, CROP) for angle in (roll, roll + wrong)]
    with mixed_precision(dice.device):
        codes = encoder(torch.cat([looks, *templates]))
    logits = VIEW_SHARPNESS * codes[: dice.count] @ codes[dice.count :].T
    right = torch.arange(dice.count, device=dice.device)
    return {"view": F.cross_entropy(logits, right), "template": F.cross_entropy(logits[:, : dice.count].T, right) / 4}


def outliner_losses(outliner: networks.Outliner, batch: Batch) -> dict[str, Tensor]:
    """Outline the object that a rough fixation is on."""
    dice = Dice(len(batch.looks), batch.objects.device)
    roughness = torch.where(batch.close, 0.3, dice.uniform(0.2, 1))
    crops, masks = _crops(
        batch, dice.normal(0.17, 2) * roughness[:, None], (dice.normal(0.27) * roughness).exp(), dice.angle()
    )
    with mixed_precision(dice.device):
        logits = outliner(crops)
    overlap = 1 - (logits.sigmoid() - masks).abs().sum(dim=(2, 3)) / (masks.sum(dim=(2, 3)) + 30)
    return {
        "outline": 8 * F.binary_cross_entropy_with_logits(logits, masks),
        "overlap": 1 - overlap.clamp(min=0).mean(),
    }


def finder_losses(finder: networks.Finder, batch: Batch, scenes: int) -> dict[str, Tensor]:
    """In scenes with objects of all sizes, mark those of the finder's size and match them to their templates."""
    device = batch.objects.device
    dice, each = Dice(scenes, device), Dice(scenes * SCENE_OBJECTS, device)
    chosen = batch.whole[each.index(len(batch.whole))]
    log_size = torch.where(each.chance(0.6) > 0, each.normal(0.3), each.uniform(-1.2, 1.5))
    radius = FINDER_RADIUS * log_size.exp() * 2 / SCENE
    absent = each.uniform(0, 1) > dice.uniform(0.1, 1.4).repeat_interleave(SCENE_OBJECTS)
    centre = each.uniform(-0.95, 0.95, 2) + 9 * absent[:, None]
    layers = batch.looks[chosen].placed(centre, radius * networks.CROP_RADII, each.angle(), SCENE)
    layers = layers.unflatten(0, (scenes, SCENE_OBJECTS))
    canvas = collage.backdrops(batch.pictures, dice, SCENE, zoom=1.5)
    canvas = collage.shadowed(canvas, layers[:, :, 3:].amax(dim=1), dice, reach=0.04)
    for layer in layers.unbind(1):
        canvas = over(layer, canvas)
    seen = collage.frame_cover(dice, SCENE, 0.3, nearest=0.3)
    cover = F.avg_pool2d(layers[:, :, 3], collage.FINE)
    clear = torch.cat([(1 - cover[:, 1:]).flip(1).cumprod(1).flip(1), torch.ones_like(seen)], dim=1)
    shown = ((cover * clear * seen).sum(dim=(2, 3)) / (cover.sum(dim=(2, 3)) + 1)).flatten()
    templates = _template(
        batch.templates[chosen], each.normal(0.02, 2), each.normal(0.03).exp(), each.angle(), FINDER_CROP
    )
    with mixed_precision(device):
        places, codes = finder(as_input(collage.photographed(shrink(canvas), dice, most_blur=1.2), seen))
        keys = finder.describe(templates)

    cells = SCENE // FINDER_STRIDE
    steps = torch.arange(cells, device=device) + 0.5
    grid = torch.stack(torch.meshgrid(steps, steps, indexing="xy"))
    offsets = (((centre + 1) * cells / 2)[..., None, None] - grid).unflatten(0, (scenes, SCENE_OBJECTS))
    merit = (-0.5 * (log_size / SIZE_TOLERANCE) ** 2).exp() * (2.5 * shown - 0.8).clamp(0, 1)
    heat = (-0.5 * offsets.square().sum(dim=2)).exp() * merit.view(scenes, -1, 1, 1)
    total = heat.sum() + 1
    sizes = log_size.view(scenes, -1, 1, 1)
    misplaced = (places[:, None, 1:3] - offsets).abs().sum(dim=2) + 4 * (places[:, None, 3] - sizes).abs()

    # The code is read a little off the centre, as it is in use.
    spots = (centre + each.normal(0.5 / cells, 2)).view(scenes, -1, 1, 2)
    found = F.normalize(F.grid_sample(codes, spots, align_corners=False)[..., 0].mT.flatten(0, 1), dim=1)
    twins = (batch.objects[chosen, None] == batch.objects[chosen]).fill_diagonal_(False)
    logits = (FINDER_SHARPNESS * found @ keys.T).masked_fill(twins, -1e4)
    mismatch = -(logits.log_softmax(dim=1) + logits.log_softmax(dim=0)).diagonal()
    return {
        "heat": F.binary_cross_entropy_with_logits(places[:, 0], heat.amax(dim=1), reduction="sum") / total,
        "place": (misplaced * heat).sum() / total / 2,
        "code": (mismatch * merit).sum() / (merit.sum() + 1) / 4,
    }


def _template(templates: Cutouts, centre: Tensor, half_side: Tensor, roll: Tensor, size: int) -> Tensor:
    colour = shrink(over(templates.placed(centre, half_side, roll, size), GREY))
    deviation = Dice(len(templates), colour.device).uniform(0.2, 0.7)
    return as_input(collage.blurred(colour, deviation), torch.ones_like(colour[:, :1]))


def _crops(batch: Batch, centre: Tensor, half_side: Tensor, roll: Tensor) -> tuple[Tensor, Tensor]:
    """Each look among neighbours, as network input; and its visible and whole masks."""
    dice = Dice(len(batch.looks), centre.device)

    def neighbour(probability: float, near: float, far: float) -> Tensor:
        bearing, distance = dice.angle(), dice.uniform(near, far) + 9 * (1 - dice.chance(probability) * crowded)
        place = torch.stack([bearing.cos(), bearing.sin()], dim=1) * distance[:, None]
        others = batch.looks[batch.whole[dice.index(len(batch.whole))]]
        return others.placed(place, dice.normal(0.35).exp(), dice.angle(), CROP)

    crowded, main = dice.chance(0.5), batch.looks.placed(centre, half_side, roll, CROP)
    canvas = collage.shadowed(collage.backdrops(batch.pictures, dice, CROP, zoom=0.6), main[:, 3:], dice, reach=0.15)
    canvas = over(main, over(neighbour(0.6, 0.7, 1.4), over(neighbour(0.6, 0.7, 1.4), canvas)))
    front = neighbour(0.35, 0.85, 1.4)
    seen = collage.frame_cover(dice, CROP, 0.3, nearest=0.35)
    crops = as_input(collage.photographed(shrink(over(front, canvas)), dice, most_blur=2.5), seen)
    return crops, torch.cat([shrink(main[:, 3:] * (1 - front[:, 3:])) * seen, shrink(main[:, 3:])], dim=1)
