"""Running sums, so that scoring needs no more memory for a long recording than for a short one."""

from dataclasses import dataclass


@dataclass
class Mean:
    """A weighted mean that is None until it has a value."""

    total: float = 0.0
    weight: float = 0.0

    def add(self, value: float | None, weight: float = 1.0) -> None:
        """Count a value, unless it is undefined."""
        if value is not None:
            self.total += float(value) * weight
            self.weight += weight

    @property
    def value(self) -> float | None:
        return ratio(self.total, self.weight)


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    """The quotient, or None if it is undefined."""
    return None if numerator is None or not denominator else float(numerator / denominator)
