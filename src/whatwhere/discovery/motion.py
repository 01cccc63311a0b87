"""Objects' motion from two percepts: soft matching, velocity, and the posterior over turn rates.

Angles are anticlockwise about `up`. Bin `i` of a distribution over angles stands for `2 pi i / bins`.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from whatwhere.discovery.percept import Percept
from whatwhere.geometry.rigid import transform_points

IDENTITY_DIMENSIONS = 10  # The part of a code that matching compares.
PRIOR_KAPPA = 0.2  # Von Mises concentration of the prior that favours slow turns.
INTERPOLATION_KAPPA = 100.0  # Von Mises concentration of the kernel that shifts a distribution between bins.
LEAST_LOG = -25.0  # Floor of log probabilities: logs stay finite and products of three stay normal floats.


@dataclass(frozen=True)
class ObjectMotion:
    """How the current percept's objects move through the world in one frame, in the current camera's axes."""

    velocity: Float[Tensor, "b k 3"]
    turn: Float[Tensor, "b k 3"]
    """Rotation vector about the object's position."""
    match: Float[Tensor, "b k 1+previous"]
    """Probability that each object was the background (first) or each object of the previous percept."""


def estimate_motion(
    previous: Percept, current: Percept, T_current_previous: Float[Tensor, "b 4 4"], up: Float[Tensor, "b 3"]
) -> ObjectMotion:
    """Each current object's velocity and turn, which fade to none as it matches the background.

    `up` is a unit vector in the current camera's axes.
    """
    match = match_scores(previous, current)
    before = transform_points(T_current_previous, previous.positions.float())
    steps = current.positions.float()[:, :, None] - before[:, None]
    velocity = (match[..., 1:, None] * steps).sum(2)
    log_rates = matched_turn_rates(previous, current, match, camera_pan(T_current_previous, up))
    angle = circular_mean(log_rates) * match[..., 1:].sum(-1)
    return ObjectMotion(velocity, angle[..., None] * up[:, None], match)


def match_scores(previous: Percept, current: Percept) -> Float[Tensor, "b k 1+previous"]:
    """Softmax of minus the squared distance between identity codes. The background's code is zero.

    Nothing matches a padded slot, and a padded slot matches only the background.
    """
    candidates = F.pad(previous.codes[..., :IDENTITY_DIMENSIONS].float(), (0, 0, 1, 0))
    distance = (current.codes[:, :, None, :IDENTITY_DIMENSIONS].float() - candidates[:, None]).square().sum(-1)
    allowed = F.pad(current.present[:, :, None] & previous.present[:, None], (1, 0), value=True)
    return torch.where(allowed, -distance, -math.inf).softmax(-1)


def camera_pan(T_current_other: Float[Tensor, "*batch 4 4"], up: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch"]:
    """The angle from the other camera's heading to the current one's, with `up` in the current camera's axes.

    A heading is the optical axis laid flat, so tilt and roll do not change it.
    """
    other = T_current_other[..., :3, 2]
    sine = up[..., 0] * other[..., 1] - up[..., 1] * other[..., 0]
    cosine = other[..., 2] - up[..., 2] * (up * other).sum(-1)
    return torch.atan2(sine, cosine)


def matched_turn_rates(
    previous: Percept, current: Percept, match: Float[Tensor, "b k 1+previous"], pan: Float[Tensor, " b"]
) -> Float[Tensor, "b k bins"]:
    """Each current object's log posterior over turn rates, given that it was one of the previous objects."""
    # The mixture needs no normalising, since the posterior is normalised.
    yaw_before = (match[..., 1:, None] * _probabilities(previous.log_yaw)[:, None]).sum(2)
    return angular_velocity_posterior(_logs(yaw_before), current.log_yaw, pan[:, None])


def angular_velocity_posterior(
    log_yaw_before: Float[Tensor, "*batch bins"],
    log_yaw_now: Float[Tensor, "*batch bins"],
    camera_pan: Float[Tensor, "*#batch"],
) -> Float[Tensor, "*batch bins"]:
    """Log probability of each turn through the world, from yaws seen by a camera that panned between them."""
    negated_before = _probabilities(log_yaw_before).flip(-1).roll(1, -1)
    seen_turn = _add_angles(_probabilities(log_yaw_now), negated_before)
    likelihood = _shift(seen_turn, camera_pan)
    return (likelihood.log() + PRIOR_KAPPA * _bin_angles(likelihood).cos()).log_softmax(-1)


def predict_yaw(
    log_yaw: Float[Tensor, "*batch bins"],
    log_turn_rates: Float[Tensor, "*batch bins"],
    moving: Float[Tensor, "*batch"],
    camera_pan: Float[Tensor, "*#batch"],
) -> Float[Tensor, "*batch bins"]:
    """Log probability of the yaw seen after a camera pan, of an object that turns with probability `moving`."""
    yaw = _probabilities(log_yaw)
    turned = torch.lerp(yaw, _add_angles(yaw, _probabilities(log_turn_rates)), moving[..., None])
    return _shift(turned, -camera_pan).log()


def circular_mean(log_probabilities: Float[Tensor, "*batch bins"]) -> Float[Tensor, "*batch"]:
    """The direction of a distribution's mean unit vector, between -pi and pi; 0 for a uniform one."""
    probabilities = _probabilities(log_probabilities)
    angles = _bin_angles(probabilities)
    sine, cosine = (probabilities * angles.sin()).sum(-1), (probabilities * angles.cos()).sum(-1)
    aimless = torch.hypot(sine, cosine) < 1e-5  # Rounding would decide the angle, and its gradient is unbounded.
    return torch.atan2(torch.where(aimless, 0.0, sine), torch.where(aimless, 1.0, cosine))


def _add_angles(first: Float[Tensor, "*batch bins"], second: Float[Tensor, "*#batch bins"]) -> Tensor:
    """The distribution of the sum of two angles: a circular convolution, summed directly to keep its tails positive."""
    bins = first.shape[-1]
    circulant = torch.cat([second[..., 1:], second], dim=-1).unfold(-1, bins, 1)
    with torch.autocast(first.device.type, enabled=False):
        return (circulant @ first.flip(-1)[..., None])[..., 0]


def _shift(probabilities: Float[Tensor, "*batch bins"], angle: Float[Tensor, "*#batch"]) -> Tensor:
    """Add an angle that need not be a whole number of bins."""
    log_kernel = INTERPOLATION_KAPPA * (_bin_angles(probabilities) - angle[..., None]).cos()
    return _add_angles(probabilities, _probabilities(log_kernel.log_softmax(-1)))


def _bin_angles(like: Float[Tensor, "*batch bins"]) -> Float[Tensor, " bins"]:
    bins = like.shape[-1]
    return torch.arange(bins, dtype=like.dtype, device=like.device) * (2 * math.pi / bins)


def _probabilities(logs: Tensor) -> Tensor:
    return logs.float().clamp(min=LEAST_LOG).exp()


def _logs(probabilities: Tensor) -> Tensor:
    return probabilities.clamp(min=math.exp(LEAST_LOG)).log()
