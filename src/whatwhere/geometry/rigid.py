"""Rigid motions as 4x4 matrices. `T_a_b` takes points from frame b to frame a, and leading axes broadcast.

The two maps of rotation vectors are not roma's, because importing it loads torch's compiler, which takes a second.
"""

import math

import torch
from jaxtyping import Float
from torch import Tensor

LEAST_ANGLE = 1e-8  # Radians. Below it, nothing but a gradient's 0/0 would tell the difference.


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
    rotation = _rotation_matrix(turn)
    return from_parts(rotation, centre + velocity - _rotate(rotation, centre))


def rotation_vector(T: Float[Tensor, "*batch 4 4"]) -> Float[Tensor, "*batch 3"]:
    """A transform's rotation as its axis times its angle, which is at most a half turn."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = (row.unbind(-1) for row in T[..., :3, :3].unbind(-2))
    # Each row is the quaternion (x, y, z, w) times four times one of its parts. The largest part rounds least.
    rows = (
        (1 + xx - yy - zz, xy + yx, xz + zx, zy - yz),
        (xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx),
        (xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy),
        (zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz),
    )
    products = torch.stack([each for row in rows for each in row], dim=-1).unflatten(-1, (4, 4))
    row = products.take_along_dim(products.diagonal(0, -2, -1).argmax(-1)[..., None, None], dim=-2)[..., 0, :]
    axis, cosine = torch.where(row[..., 3:] < 0, -row, row).split(3, dim=-1)
    sine = axis.norm(dim=-1, keepdim=True).clamp(min=LEAST_ANGLE)
    return torch.atan2(sine, cosine) * 2 / sine * axis


def _rotation_matrix(turn: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 3 3"]:
    """Rodrigues' formula, in a form that is smooth at rest."""
    angle = turn.norm(dim=-1).clamp(min=LEAST_ANGLE)[..., None, None]
    identity, row = torch.eye(3, dtype=turn.dtype, device=turn.device), turn[..., None, :]
    skew = torch.linalg.cross(*torch.broadcast_tensors(identity, row))
    along = torch.sinc(angle / math.tau).square() / 2
    return torch.addcmul(angle.cos() * identity + torch.sinc(angle / math.pi) * skew, along, row.mT * row)


def _rotate(rotation: Float[Tensor, "*batch 3 3"], vector: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 3"]:
    # Not a matrix product, which autocast would round to 8 bits.
    return (rotation * vector[..., None, :]).sum(-1)
