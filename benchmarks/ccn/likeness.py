"""Recognition without prediction error: the shared encoder's nearest template names the object and gives its pose."""

from collections.abc import Mapping, Sequence

import numpy as np

from benchmarks.results import Figures
from whatwhere.recognition.fast.plain_ground import figure_on_plain_ground
from whatwhere.recognition.fast.proposals import Proposal, TemplateIndex
from whatwhere.recognition.fast.search import search
from whatwhere.recognition.fast.targets import masked_target, outlined_targets
from whatwhere.recognition.fixation import Retina
from whatwhere.recordings.observation import Observation

PROPOSALS, MARGIN = 48, 2.0  # No two cosines differ by more.


def nearest_templates(index: TemplateIndex, seen: Observation) -> dict[str, Proposal]:
    """The best proposal for each object that has one. The target is outlined as the full recipe's first is."""
    retina = Retina(seen)
    figure = figure_on_plain_ground(retina)
    if figure is None:
        targets = outlined_targets(retina, search(retina, index.prototypes, 1))
    else:
        targets = [masked_target(retina, figure.mask)]
    proposals = index.propose(targets[0], PROPOSALS, MARGIN) if targets else []
    return {proposal.name: proposal for proposal in sorted(proposals, key=lambda each: each.likeness)}


def leader(looks: Sequence[Mapping[str, float]]) -> tuple[str | None, float]:
    """The name with the best mean likeness. One that a look did not propose gets that look's lowest."""
    looks = [look for look in looks if look]
    names = sorted({name for look in looks for name in look})
    means = {name: float(np.mean([look.get(name, min(look.values())) for look in looks])) for name in names}
    return max(means.items(), key=lambda item: item[1], default=(None, -1.0))


def best_threshold(records: Sequence[Figures], looks: int) -> float:
    """The likeness under which to answer "unknown" that gets the most episodes right after so many looks."""
    names, scores = zip(*(record["leaders"][looks - 1] for record in records), strict=True)
    named = np.array([name == record["expected"] for name, record in zip(names, records, strict=True)])
    unknown = np.array([record["expected"] is None for record in records])
    steps = np.unique(scores)
    cuts = np.r_[-1.0, (steps[1:] + steps[:-1]) / 2, 1.0]
    return float(cuts[np.where(np.array(scores) >= cuts[:, None], named, unknown).sum(axis=1).argmax()])


def answered(record: Figures, thresholds: Sequence[float]) -> Figures:
    """With its answer after each look."""
    pairs = zip(record["leaders"], thresholds, strict=True)
    return record | {"answers": [name if score >= threshold else None for (name, score), threshold in pairs]}
