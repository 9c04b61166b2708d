"""Measurements, their targets, and how they compare."""

import math
from dataclasses import dataclass, replace
from statistics import median

from .processes import Results

OURS = "ours"

# A unit: which result it shows, and what that result is divided by.
UNITS = {
    "/s": ("rate", 1),
    "ms p50": ("p50", 1),
    "ms p99": ("p99", 1),
    "ms p99.9": ("p999", 1),
    "ms max": ("max", 1),
    "ns": ("nanoseconds", 1),
    "s": ("seconds", 1),
    "CPU ms/s": ("cpu", 0.001),
    "CPU ms": ("cpu_each", 0.001),
    "B WAL": ("wal_bytes", 1),
    "B disk": ("disk_bytes", 1),
    "B shared": ("shared_bytes", 1),
    "MB disk": ("file_bytes", 1e6),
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
    """The results of each side's turns. A side that did not run has none."""

    sides: dict[str, list[Results]]

    def against(self, name: str) -> "Rounds":
        """Leaves out the other sides whose names do not begin so."""
        kept = [side for side in self.sides if side == OURS or side.startswith(name)]
        return Rounds({side: self.sides[side] for side in kept})

    def period(self, number: int) -> "Rounds":
        def of_period(results: Results) -> Results:
            parts = {name: name.partition("@") for name in results}
            return {
                stem: results[name]
                for name, (stem, _, period) in parts.items()
                if period == str(number)
            }

        return Rounds(
            {s: list(map(of_period, turns)) for s, turns in self.sides.items()}
        )

    def figure(
        self,
        title: str,
        unit: str = "/s",
        must: float | None = None,
        aim: float | None = None,
    ) -> Figure:
        """Beside the other side whose median is best."""
        result, divisor = UNITS[unit]
        values = {
            side: [results[result] / divisor for results in turns]
            for side, turns in self.sides.items()
        }
        figure = Figure(title, unit, values.pop(OURS, []), must=must, aim=aim)
        if not values:
            return figure
        best = max if figure.higher_is_better else min
        beside = best(values, key=lambda side: median(values[side] or [0]))
        return replace(figure, beside=beside, other=values[beside])
