"""The search for the reading that explains the images best, and the tests that it must pass to be believed."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from whatwhere.recordings.check.mends import MOST_SHIFT, Rereader, changes
from whatwhere.recordings.check.witnesses import Errors, Witness
from whatwhere.recordings.reading import Reading

FEWEST_PAIRS = 3
TELLING = 2.0  # A pair tells something if wrong poses would give this many times the allowed error.
MOST_UNEXPLAINED = 0.45  # Of the telling pairs. Moving objects and repeating patterns mislead some.
LEAST_KEPT = 0.15  # Of the pairs, which a shift must leave with poses.
CLEAR_GAIN = 1.7  # By this factor another reading must lower the errors to condemn one that is within the allowance...
CLEAR_SIGMAS = 3.5  # ...and by this many standard errors.
LEAST_SPREAD = 0.6  # Of the pairs' logarithmic gains. A few pairs can agree by chance.
NOISE_SHARE = 0.5  # Of the errors, which are taken to come from noise in the rotations.
OPTION_COST = 0.08  # In the logarithm of the error: of two readings that fit alike, the simpler wins.
FOCAL_COST = 0.2  # More, since a narrow view says little about it.
NEAR_SHIFT = 8
FOCAL_SCALES = (1 / 4, 1 / 3, 1 / 2, 2 / 3, 0.8, 1.25, 1.5, 2.0, 3.0, 4.0)
FINER_FOCAL_SCALES = (0.88, 0.92, 0.96, 1.04, 1.08, 1.13)


def significance(log_gains: np.ndarray) -> tuple[float, float]:
    """The mean factor by which pairs' errors fall, and its logarithm in standard errors."""
    mean, spread = float(log_gains.mean()), max(float(log_gains.std()), LEAST_SPREAD)
    return math.exp(mean), mean / spread * math.sqrt(len(log_gains) - 1)


def is_clear(gain: float, sigmas: float) -> bool:
    """Whether a fall in the errors is large, and no accident."""
    return gain > CLEAR_GAIN and sigmas > CLEAR_SIGMAS


class Trial:
    """Readings judged by one or two witnesses."""

    def __init__(self, witnesses: Sequence[Witness], rereader: Rereader) -> None:
        self.witnesses, self.rereader, self.given = witnesses, rereader, rereader.reading
        self._errors: dict[tuple[object, ...], Errors] = {}

    def scale(self, reading: Reading) -> float:
        """A reading's focal length over the given one."""
        return reading.focal_scale / self.given.focal_scale

    def errors(self, witness: Witness, reading: Reading) -> Errors:
        """Of each of a witness's pairs."""
        key = witness.name, *((option, getattr(reading, option)) for option in changes(self.given, reading))
        if key not in self._errors:
            motions = self.rereader.motions(reading, witness.places)
            errors = witness.errors(np.nan_to_num(motions), self.scale(reading))
            self._errors[key] = np.where(np.isnan(motions[:, 0, 0]), np.nan, errors)
        return self._errors[key]

    def unexplained(self, reading: Reading) -> float | None:
        """The share of telling pairs beyond their allowance, by the harsher witness. None if too few tell."""
        shares = []
        for witness in self.witnesses:
            errors, allowed = self.errors(witness, reading), witness.allowed(self.scale(reading))
            telling = np.fmax(witness.reach, errors) > TELLING * allowed
            if (telling := telling & np.isfinite(errors)).sum() >= min(FEWEST_PAIRS, len(errors)):
                shares.append(float((errors > allowed)[telling].mean()))
        return max(shares, default=None)

    def refuted(self, reading: Reading) -> bool:
        """Whether the images contradict a reading, whatever the others do."""
        return (self.unexplained(reading) or 0.0) > MOST_UNEXPLAINED

    def gains(self, reading: Reading) -> list[tuple[float, float]]:
        """For each witness, the factor by which a reading lowers the errors, and that in standard errors."""
        results = []
        for witness in self.witnesses:
            if (logs := self._log_gains(witness, self.given, reading)) is not None:
                # A shorter focal length shrinks the effect of noise in the rotations, which is no sign of being right.
                results.append(significance(logs + NOISE_SHARE * math.log(min(1.0, self.scale(reading)))))
        return results

    def is_clearly_better(self, reading: Reading) -> bool:
        """Whether one witness much prefers a reading to the given one, and none objects."""
        gains = self.gains(reading)
        preferred = any(is_clear(*each) for each in gains)
        return preferred and all(sigmas > -CLEAR_SIGMAS / 2 for _, sigmas in gains) and not self.refuted(reading)

    def mends(self, reading: Reading) -> bool:
        """Whether a reading explains the images with room to spare, as the right one does."""
        share = self.unexplained(reading)
        return (
            share is not None and share < MOST_UNEXPLAINED / 2 and any(g > CLEAR_GAIN for g, _ in self.gains(reading))
        )

    def best(self) -> Reading:
        """Try each mistake alone. If the given reading is then in doubt, try them together."""
        given, conventions = self.given, self.rereader.conventions()
        best = self._best(given, [*conventions, *self._varied(given, NEAR_SHIFT)])
        if not self.refuted(given) and not self.is_clearly_better(best):
            return best
        ranked = sorted(conventions, key=partial(self._merit, given), reverse=True)
        near = [each for start in ranked for each in self._varied(start, NEAR_SHIFT // 2, (0.5, 2.0))]
        best = self._best(given, [best, *near, *self._varied(ranked[0], MOST_SHIFT)])
        # Beside errors as gross as a wrong convention's, any shift or focal length looks good. So start afresh.
        best = base = replace(best, focal_scale=given.focal_scale, frame_shift=given.frame_shift)
        for _ in range(2):
            best = self._best(base, self._varied(best, MOST_SHIFT))
        if best.focal_scale != given.focal_scale:
            best = self._best(best, [self._focused(best, self.scale(best) * scale) for scale in FINER_FOCAL_SCALES])
        return best

    def _varied(self, reading: Reading, most_shift: int, scales: Sequence[float] = FOCAL_SCALES) -> list[Reading]:
        shifts = range(self.given.frame_shift - most_shift, self.given.frame_shift + most_shift + 1)
        shifted = [replace(reading, frame_shift=shift) for shift in shifts]
        return [reading, *shifted, *(self._focused(reading, scale) for scale in (1.0, *scales))]

    def _focused(self, reading: Reading, scale: float) -> Reading:
        focal_scale = self.given.focal_scale * scale
        return replace(reading, focal_scale=focal_scale if scale == 1 else float(f"{focal_scale:.3g}"))

    def _best(self, base: Reading, readings: Sequence[Reading]) -> Reading:
        return max([base, *readings], key=partial(self._merit, base))

    def _merit(self, base: Reading, reading: Reading) -> float:
        """How far a reading lowers the logarithm of the errors, less a standard error and a price for each option."""
        if not (changed := changes(base, reading)):
            return 0.0
        gains = [logs for witness in self.witnesses if (logs := self._log_gains(witness, base, reading)) is not None]
        cost = sum(FOCAL_COST if option == "focal_scale" else OPTION_COST for option in changed)
        return sum(logs.mean() - logs.std() / len(logs) ** 0.5 for logs in gains) - cost if gains else -math.inf

    def _log_gains(self, witness: Witness, base: Reading, reading: Reading) -> np.ndarray | None:
        before, after = (np.log(self.errors(witness, each) + witness.noise) for each in (base, reading))
        logs = (before - after)[np.isfinite(before - after)]
        return logs if len(logs) >= max(min(FEWEST_PAIRS, len(before)), LEAST_KEPT * len(before)) else None
