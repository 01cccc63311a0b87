"""The numbers of the paper's Figures 2a and 4a and of its Table 4, from the records of episodes."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from benchmarks.episodes import accuracy, best_true_rate
from benchmarks.results import Figures
from whatwhere.evaluation.detection import roc_area, roc_curve

CONFIDENCE = 0.95
FALSE_RATES = (0, 0.005, 0.01, 0.015, 0.02, 0.03, 0.04, 0.05, 0.075, 0.1, 0.125, 0.15, 0.2, 0.3, 0.5, 0.75, 1)


def interval(values: Sequence[float]) -> Figures:
    """The mean of independent draws, and Student's interval for it. One draw has no interval."""
    mean = float(np.mean(values))
    if len(values) < 2:
        return {"mean": mean, "low": None, "high": None}
    half = float(stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1) * stats.sem(values))
    return {"mean": mean, "low": mean - half, "high": mean + half}


def accuracy_by_looks(draws: Sequence[Sequence[Figures]], most: int) -> list[Figures]:
    """Within one look, two, and so on."""
    return [interval([accuracy(records, count) for records in draws]) for count in range(1, most + 1)]


def column_roc(records: Sequence[Figures], name: str) -> Figures:
    """Of the views that this column voted on. `true_rates` are the best within each of `FALSE_RATES`."""
    own, others = (
        [
            record["votes"][name]
            for record in records
            if name in record["votes"] and (record["object"] == name) == is_own
        ]
        for is_own in (True, False)
    )
    curve = roc_curve(own, others)
    return {
        "auc": roc_area(curve),
        "true_rates": [round(best_true_rate(curve, rate), 4) for rate in FALSE_RATES],
    }


def goal_errors(records: Sequence[Figures]) -> Figures:
    """Where the camera ended: the mean and the sample deviation of each error."""
    ends = {unit: [record[unit][-1] for record in records] for unit in ("mm", "degrees")}
    return {
        unit: {"mean": float(np.mean(each)), "deviation": float(np.std(each, ddof=1))} for unit, each in ends.items()
    }
