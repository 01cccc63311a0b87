"""Rigid motions as 4x4 matrices. `T_a_b` takes points from frame b to frame a, and leading axes broadcast."""

import torch
from jaxtyping import Float
from torch import Tensor


def transform_points(
    T: Float[Tensor, "*batch 4 4"], points: Float[Tensor, "*batch n 3"]
) -> Float[Tensor, "*batch n 3"]:
    """Move each set of points by its own transform, at the inputs' precision even under autocast."""
    with torch.autocast(points.device.type, enabled=False):
        return points @ T[..., :3, :3].mT + T[..., None, :3, 3]


def from_parts(rotation: Float[Tensor, "*batch 3 3"], shift: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 4 4"]:
    """The transform that rotates about the origin and then shifts."""
    top = torch.cat([rotation, shift[..., None]], dim=-1)
    return torch.cat([top, top.new_tensor([0, 0, 0, 1]).expand_as(top[..., :1, :])], dim=-2)


def invert(T: Float[Tensor, "*batch 4 4"]) -> Float[Tensor, "*batch 4 4"]:
    """`T_b_a` from `T_a_b`."""
    rotation = T[..., :3, :3].mT
    return from_parts(rotation, -_rotate(rotation, T[..., :3, 3]))


def body_motion(
    centre: Float[Tensor, "*batch 3"], velocity: Float[Tensor, "*batch 3"], turn: Float[Tensor, "*batch 3"]
) -> Float[Tensor, "*batch 4 4"]:
    """The transform that turns a body about `centre` by the rotation vector `turn`, then shifts it by `velocity`."""
    import roma  # It imports torch's compiler, which takes a second that segmenting need not wait.

    rotation = roma.rotvec_to_rotmat(turn)
    return from_parts(rotation, centre + velocity - _rotate(rotation, centre))


def rotation_vector(T: Float[Tensor, "*batch 4 4"]) -> Float[Tensor, "*batch 3"]:
    """A transform's rotation as its axis times its angle."""
    import roma

    return roma.rotmat_to_rotvec(T[..., :3, :3])


def _rotate(rotation: Float[Tensor, "*batch 3 3"], vector: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 3"]:
    # Not a matrix product, which autocast would round to 8 bits.
    return (rotation * vector[..., None, :]).sum(-1)
