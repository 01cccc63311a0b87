"""The ensemble's belief over identity: a Dirichlet distribution that adds up the columns' votes."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

OTHER_VOTE = 0.5
"""What "other", the last class, gets from every look. It leads when no column fires."""


def add_votes(concentrations: Float[Tensor, "k+1"], votes: Float[Tensor, "*batch k"]) -> Float[Tensor, "*batch k+1"]:
    """The concentrations after one more look. Before the first they are zero."""
    return concentrations + F.pad(votes, (0, 1), value=OTHER_VOTE)


def identity_belief(concentrations: Float[Tensor, "*batch k+1"]) -> Float[Tensor, "*batch k+1"]:
    """The probability of each class, which is the distribution's mean."""
    return concentrations / concentrations.sum(-1, keepdim=True)


def is_settled(concentrations: Float[Tensor, "k+1"]) -> bool:
    """Whether the leading class would still lead after any one more look."""
    votes = torch.ones_like(concentrations)
    leader = int(concentrations.argmax())
    votes[leader] = 0
    worst = add_votes(concentrations, votes[:-1])
    return bool((worst >= worst[leader]).sum() == 1)
