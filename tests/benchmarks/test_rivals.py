import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from torch.distributions import Categorical, Independent, MixtureSameFamily, Normal, kl_divergence

from benchmarks.baselines import mask_figures
from benchmarks.clusters import flow_clusters
from benchmarks.rivals.genesis import Genesis
from benchmarks.rivals.learner import RIVALS, RivalLearner
from benchmarks.rivals.monet import MONet
from benchmarks.rivals.sprites import sprites
from whatwhere.evaluation.segmentation import score_masks
from whatwhere.recordings.recording import Clip, Frame, Recording
from whatwhere.training.devices import best_device
from whatwhere.training.loop import fit

PIXELS, MASKS = sprites(2, seed=100)
IMAGES = torch.from_numpy(PIXELS).permute(0, 3, 1, 2) / 255


def mixture_log_likelihood(colours, log_masks, deviations):
    slots = Independent(Normal(colours.permute(0, 3, 4, 1, 2), torch.tensor(deviations)[:, None]), 1)
    pixels = MixtureSameFamily(Categorical(logits=log_masks.permute(0, 2, 3, 1)), slots)
    return pixels.log_prob(IMAGES.permute(0, 2, 3, 1)).sum() / len(IMAGES)


@pytest.mark.parametrize("name", RIVALS)
def test_two_steps_move_every_weight_and_masks_sum_to_one(name, tmp_path):
    torch.manual_seed(0)
    learner = RivalLearner(replace(RIVALS[name], batch=1), PIXELS, best_device())
    before = {key: weight.detach().clone() for key, weight in learner.network.named_parameters()}
    fit(learner, folder=tmp_path, seconds=math.inf, steps=2, quiet=True)
    assert [key for key, weight in learner.network.named_parameters() if torch.equal(weight, before[key])] == []
    masks = learner.network.log_masks(IMAGES.to(best_device())).exp().cpu()
    torch.testing.assert_close(masks.sum(1), torch.ones(2, 32, 32))
    assert learner.segment(PIXELS).shape == MASKS.shape


@torch.no_grad()
def test_monet_s_terms_are_those_of_torch_distributions():
    torch.manual_seed(0)
    network = MONet(32, attention=8)
    log_masks = network.log_masks(IMAGES)
    posterior = Normal(*network.encode(IMAGES, log_masks))
    with torch.random.fork_rng(devices=[]):
        colours, decoded = network.decode(posterior.mean + posterior.stddev * torch.randn_like(posterior.mean), 32)
    attended, modelled = (Categorical(logits=each.permute(0, 2, 3, 1)) for each in (log_masks, decoded))
    expected = {
        "image": -mixture_log_likelihood(colours, log_masks, [0.09, 0.11, 0.11, 0.11]),
        "latents": 0.5 * kl_divergence(posterior, Normal(0, 1)).sum() / 2,
        "masks": 0.5 * kl_divergence(attended, modelled).sum() / 2,
    }
    torch.testing.assert_close(network.losses(IMAGES), expected, rtol=1e-4, atol=1e-4)


@torch.no_grad()
def test_genesis_s_terms_are_those_of_torch_distributions_and_a_poor_image_lowers_the_latents_weight():
    torch.manual_seed(0)
    network = Genesis(32, slots=3)
    with torch.random.fork_rng(devices=[]):
        posterior = Normal(*network.encode(IMAGES))
        latents = posterior.mean + posterior.stddev * torch.randn_like(posterior.mean)
    expected = {
        "image": -mixture_log_likelihood(*network.decode(latents, 32), [0.7] * 3),
        "latents": kl_divergence(posterior, Normal(*network.prior(latents))).sum() / 2,
    }
    torch.testing.assert_close(network.losses(IMAGES), expected, rtol=1e-4, atol=1e-4)
    assert network.latent_weight < 1
    torch.testing.assert_close(network.attend(network.backbone(IMAGES)).exp().sum(1), torch.ones(2, 32, 32))


def test_flow_finds_a_patch_that_only_its_motion_shows():
    noise = np.random.default_rng(0).integers(0, 256, (128, 64, 3), np.uint8)
    ground, patch = np.split(cv2.GaussianBlur(noise, (3, 3), 1), 2)
    masks, frames = np.zeros((2, 64, 64), np.uint8), []
    for time, mask in enumerate(masks):
        mask[20:44, 18 + 2 * time : 42 + 2 * time] = 1
        image = np.where(mask[..., None], np.roll(patch, 2 * time, 1), np.roll(ground, -time, 1))
        frames.append(Frame(str(time), image.copy))
    for true, found in zip(masks, flow_clusters(Recording([Clip("", frames)])), strict=True):
        assert score_masks(true, found).ious[1] > 0.5


def test_the_scores_ignore_which_slot_is_the_background():
    assert mask_figures(MASKS, 3 - MASKS) == {"images": 2, "ari_fg": 1, "iou": 1, "ari": 1}
