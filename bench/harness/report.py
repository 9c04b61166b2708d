"""The table, for a terminal or for the manual, and the chart."""

import math
import re
from collections.abc import Iterable
from html import escape
from itertools import compress
from pathlib import Path
from statistics import median

from .figures import Figure, rounded
from .processes import require

HEADINGS = ["work", "unit", "ours", "beside", "its figure", "ratio", "spread"]
HEADINGS += ["must", "aim", "verdict"]


def _median(values: list[float] | None) -> str:
    return rounded(median(values)) if values else ""


def _target(figure: Figure, target: float | None) -> str:
    if target is None:
        return ""
    sign = "≥" if figure.higher_is_better else "≤"
    return f"{sign} {target:,g}{'' if figure.other is None else 'x'}"


def _cells(figure: Figure) -> list[str]:
    scores = figure.scores
    return [
        figure.title,
        figure.unit,
        _median(figure.ours),
        figure.beside,
        _median(figure.other),
        f"{_median(scores)}x" if figure.other and scores else "",
        f"{rounded(min(scores))} to {rounded(max(scores))}" if len(scores) > 1 else "",
        _target(figure, figure.must),
        _target(figure, figure.aim),
        figure.verdict,
    ]


def line(figure: Figure) -> str:
    pairs = list(zip(HEADINGS, _cells(figure)))
    details = ", ".join(f"{heading} {cell}" for heading, cell in pairs[2:] if cell)
    return f"{figure.title} ({figure.unit}): {details}"


def table(
    figures: list[Figure], brief: bool = False, above: Iterable[Figure] = ()
) -> str:
    """Markdown, aligned so that it also reads well as it is."""
    rows = [HEADINGS]
    given = {(figure.title, figure.unit) for figure in above}
    for figure in figures:
        rows.append(_cells(figure))
        if figure.ours and (figure.title, figure.unit) in given:
            rows[-1][HEADINGS.index("ours")] = "as above"
        given.add((figure.title, figure.unit))
    shown = [
        any(cells) and not (brief and heading == "aim")
        for heading, *cells in zip(*rows)
    ]
    rows = [list(compress(row, shown)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(
        f"| {' | '.join(cell.ljust(width) for cell, width in zip(row, widths))} |"
        for row in rows
    )


def replace_section(page: Path, name: str, text: str) -> None:
    begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
    content, count = re.subn(
        f"{begin}.*{end}",
        lambda _: f"{begin}\n{text}\n{end}",
        page.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )
    require(count == 1, f"{page} has no markers for {name}")
    page.write_text(content, encoding="utf-8")


class Chart:
    """How many times better than etcd each row is, on a logarithmic axis."""

    WIDTH, LEFT, RIGHT, TOP, ROW = 860, 370, 790, 64, 22

    def __init__(self, figures: list[Figure], caption: str) -> None:
        self.caption = caption
        self.rows = [
            (
                figure.title
                if figure.higher_is_better
                else f"{figure.title}, {figure.unit}",
                [x if figure.higher_is_better else 1 / x for x in figure.scores],
            )
            for figure in figures
            if figure.beside.startswith("etcd")
        ]
        powers = [math.log2(gain) for _, gains in self.rows for gain in gains]
        self.lowest = math.floor(min(-1, *powers))
        self.highest = math.ceil(max(1, *powers))
        self.bottom = self.TOP + self.ROW * len(self.rows)

    def _x(self, gain: float) -> int:
        share = (math.log2(gain) - self.lowest) / (self.highest - self.lowest)
        return round(self.LEFT + share * (self.RIGHT - self.LEFT))

    @staticmethod
    def _text(x: int, y: int, anchor: str, text: str) -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'

    def _gridline(self, power: int) -> str:
        x = self._x(2**power)
        colour = "#333" if power == 0 else "#ddd"
        stroke = f'<path d="M{x} {self.TOP}V{self.bottom}" stroke="{colour}"/>'
        label = f"{2**power:g}x" if power else "etcd"
        return stroke + self._text(x, self.TOP - 6, "middle", label)

    def _bar(self, index: int, title: str, gains: list[float]) -> str:
        y = self.TOP + self.ROW * index + self.ROW // 2
        gain = median(gains)
        start, end = sorted([self._x(1), self._x(gain)])
        low, high = self._x(min(gains)), self._x(max(gains))
        colour = "#6c9fd0" if gain >= 1 else "#e08a5c"
        return (
            self._text(self.LEFT - 12, y + 4, "end", title.replace("`", ""))
            + f'<path d="M{start} {y}H{end}" stroke="{colour}" stroke-width="14"/>'
            + f'<path d="M{low} {y}H{high}" stroke="#222"/>'
            + self._text(max(high, end) + 6, y + 4, "start", f"{rounded(gain, 2)}x")
        )

    def svg(self) -> str:
        return "\n".join(
            [
                '<svg xmlns="http://www.w3.org/2000/svg" font-family="sans-serif"'
                f' font-size="12" width="{self.WIDTH}" height="{self.bottom + 12}">',
                '<rect width="100%" height="100%" fill="#fff"/>',
                self._text(self.WIDTH // 2, 24, "middle", self.caption),
                *map(self._gridline, range(self.lowest, self.highest + 1)),
                *(self._bar(index, *row) for index, row in enumerate(self.rows)),
                "</svg>\n",
            ]
        )
