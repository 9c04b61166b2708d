"""Measurements, their targets, and how they compare."""

import math
from dataclasses import dataclass, replace
from statistics import median

from .processes import Results

# A unit: which result it shows, and what that result is divided by.
UNITS = {
    "/s": ("rate", 1),
    "ms p50": ("p50", 1),
    "ms p99": ("p99", 1),
    "ms max": ("max", 1),
    "ns": ("nanoseconds", 1),
    "s": ("seconds", 1),
    "CPU ms/s": ("cpu", 0.001),
    "B WAL": ("wal_bytes", 1),
    "B disk": ("disk_bytes", 1),
    "B shared": ("shared_bytes", 1),
    "MB resident": ("resident_bytes", 1e6),
    "MB private": ("private_bytes", 1e6),
    "MB backend": ("backend_bytes", 1e6),
    "MB client": ("client_bytes", 1e6),
}


def rounded(value: float, digits: int = 3) -> str:
    """To so many significant digits, with no exponent."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    decimals = digits - 1 - math.floor(math.log10(abs(value)))
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


@dataclass(frozen=True)
class Figure:
    """
    One line of the table. With another side, the targets are ratios of ours to it;
    with none, they are in the figure's unit. Only a rate is better when higher.
    """

    title: str
    unit: str
    ours: list[float]
    beside: str = ""
    other: list[float] | None = None
    must: float | None = None
    aim: float | None = None

    @property
    def higher_is_better(self) -> bool:
        return self.unit == "/s"

    @property
    def scores(self) -> list[float]:
        """One a round: what the targets apply to."""
        if self.other is None:
            return self.ours
        return [a / b if b else math.inf for a, b in zip(self.ours, self.other)]

    def reaches(self, target: float | None) -> bool:
        if target is None or not self.scores:
            return False
        score = median(self.scores)
        return score >= target if self.higher_is_better else score <= target

    @property
    def verdict(self) -> str:
        if not self.scores:
            return ""
        if self.reaches(self.aim):
            return "aim"
        if self.must is not None:
            return "met" if self.reaches(self.must) else "missed"
        return (
            "behind" if self.beside.startswith("etcd") and not self.reaches(1) else ""
        )

    def alone(self, must: float | None) -> "Figure":
        """Our side only, against a limit."""
        return replace(self, beside="", other=None, must=must, aim=None)

    def excess(self, must: float | None) -> "Figure":
        """What our side has above the other, against a limit."""
        ours = [a - b for a, b in zip(self.ours, self.other or [])]
        return replace(self.alone(must), ours=ours)


@dataclass(frozen=True)
class Rounds:
    beside: str
    ours: list[Results]
    other: list[Results]

    def figure(
        self,
        title: str,
        unit: str = "/s",
        must: float | None = None,
        aim: float | None = None,
    ) -> Figure:
        result, divisor = UNITS[unit]
        ours = [results[result] / divisor for results in self.ours]
        other = [results[result] / divisor for results in self.other]
        return Figure(
            title, unit, ours, self.beside, other if self.beside else None, must, aim
        )
