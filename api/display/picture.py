"""A diagram as SVG. Its rows are given, so laying it out is choosing each box's place along its row."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from html import escape
from statistics import fmean

from ixir.display.diagram import Box, Frame

_CHARACTER, _BOX_HEIGHT, _ROW_GAP, _GAP, _HEADING, _INSET = 7.3, 34, 20, 12, 24, 8
_LONGEST_LABEL = 40
_SWEEPS = 4
# Fill and outline.
_COLOURS = {
    "outside": ("#dafbe1", "#2da44e"),
    "constant": ("#ffffff", "#afb8c1"),
    "operation": ("#ffffff", "#57606a"),
    "indexing": ("#fff1c2", "#bf8700"),
    "check": ("#ffebe9", "#cf222e"),
    "kernel": ("#eaf4ff", "#80b8f0"),
    "region": ("#f7f0ff", "#b18cf0"),
    "plain": ("none", "none"),
}


@dataclass(eq=False)
class _Spot:
    """A box's place, or a gap in a row through which an edge passes."""

    box: Box | None
    row: int
    width: float
    x: float = 0
    above: list[_Spot] = field(default_factory=list)
    below: list[_Spot] = field(default_factory=list)


def svg(frames: Sequence[Frame]) -> str:
    return _Picture(frames).svg()


class _Picture:
    def __init__(self, frames: Sequence[Frame]) -> None:
        self._rows: list[list[_Spot]] = []
        self._tops: list[float] = []
        self._frames: list[tuple[Frame, int, float, float]] = []  # with depth, top and bottom
        self._height = self._stack(frames, 0, _INSET)
        self._connect()
        for _ in range(_SWEEPS):
            for row in self._rows[::-1]:
                _arrange(row, [fmean(other.x for other in spot.below or [spot]) for spot in row])
            for row in self._rows:
                _arrange(row, [fmean(other.x for other in spot.above or spot.below or [spot]) for spot in row])
        self._spots = [spot for row in self._rows for spot in row]
        left = min((spot.x - spot.width / 2 for spot in self._spots), default=0)
        right = max((spot.x + spot.width / 2 for spot in self._spots), default=0)
        heading = max((len(frame.title) * _CHARACTER for frame, *_ in self._frames), default=0)
        margin = _INSET * (2 + max((depth for _, depth, *_ in self._frames), default=0))
        self._width = max(right - left, heading) + 2 * margin
        for spot in self._spots:
            spot.x += (self._width - left - right) / 2

    def _stack(self, frames: Sequence[Frame], depth: int, y: float) -> float:
        """Give rows and frames their heights, from `y` down."""
        for frame in frames:
            top, place = y, len(self._frames)
            y = self._stack(frame.frames, depth + 1, y + (_HEADING if frame.title else _INSET))
            for row in frame.rows:
                self._rows.append([_Spot(box, len(self._rows), _width(box)) for box in row])
                self._tops.append(y)
                y += _BOX_HEIGHT + (_INSET if row is frame.rows[-1] else _ROW_GAP)
            self._frames.insert(place, (frame, depth, top, y))
            y += _INSET
        return y

    def _connect(self) -> None:
        """Link each box to its sources. The edges from one box share a lane through the rows that they cross."""
        lanes = {spot.box: [spot] for row in self._rows for spot in row}
        for box, (spot, *_) in list(lanes.items()):
            for source in box.sources if box else ():
                lane = lanes[source]
                while (row := lane[-1].row + 1) < spot.row:
                    lane.append(_Spot(None, row, 0))
                    self._rows[row].append(lane[-1])
                    _link(*lane[-2:])
                _link(lane[spot.row - 1 - lane[0].row], spot)

    def svg(self) -> str:
        size = f'width="{self._width:.0f}" height="{self._height:.0f}"'
        parts = [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {self._width:.0f} {self._height:.0f}"'
            ' role="img" font-family="ui-monospace,Menlo,Consolas,monospace" font-size="12" fill="#1f2328">'
        ]
        for frame, depth, top, bottom in self._frames:
            left = _INSET * depth + 1
            parts.append(_rectangle(frame.kind, left, top, self._width - 2 * left, bottom - top))
        parts.append(f'<path fill="none" stroke="#6e7781" d="{"".join(self._edges())}"/>')
        parts += [_title(frame, depth, top) for frame, depth, top, _ in self._frames if frame.title]
        parts += [_box(spot.box, spot.x, self._tops[spot.row], spot.width) for spot in self._spots if spot.box]
        return "\n".join([*parts, "</svg>"])

    def _edges(self) -> Iterator[str]:
        for spot in self._spots:
            top = self._tops[spot.row]
            for place, source in enumerate(sorted(spot.above, key=lambda source: source.x)):
                x = spot.x + (place - (len(spot.above) - 1) / 2) * min(_GAP, spot.width / len(spot.above))
                start = self._tops[source.row] + _BOX_HEIGHT
                middle = (start + top) / 2
                yield f"M{source.x:.0f} {start}C{source.x:.0f} {middle} {x:.0f} {middle - 4} {x:.0f} {top}"
                yield "m-3 -5l3 5l3 -5" if spot.box else f"v{_BOX_HEIGHT}"


def _link(above: _Spot, below: _Spot) -> None:
    above.below.append(below)
    below.above.append(above)


def _arrange(row: list[_Spot], targets: list[float]) -> None:
    """Put each spot as near its target as its neighbours allow: spots that would overlap move as one run."""
    ordered = sorted(zip(targets, row), key=lambda pair: pair[0])
    ends = itertools.accumulate(spot.width + _GAP for _, spot in ordered)
    offsets = [end - (spot.width + _GAP) / 2 for end, (_, spot) in zip(ends, ordered)]
    runs: list[list[float]] = []
    for offset, (target, _) in zip(offsets, ordered):
        runs.append([target - offset])
        while len(runs) > 1 and fmean(runs[-2]) > fmean(runs[-1]):
            runs[-2:] = [runs[-2] + runs[-1]]
    shifts = (shift for run in runs for shift in [fmean(run)] * len(run))
    for (_, spot), offset, shift in zip(ordered, offsets, shifts):
        spot.x = offset + shift


def _label(box: Box) -> str:
    return box.label if len(box.label) <= _LONGEST_LABEL else "…" + box.label[1 - _LONGEST_LABEL :]


def _width(box: Box) -> float:
    return max(len(_label(box)), len(box.detail) * 0.85) * _CHARACTER + 2 * _INSET


def _rectangle(kind: str, x: float, y: float, width: float, height: float) -> str:
    fill, outline = _COLOURS[kind]
    place = f'x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}"'
    return f'<rect {place} rx="{14 if kind in ("outside", "constant") else 5}" fill="{fill}" stroke="{outline}"/>'


def _title(frame: Frame, depth: int, top: float) -> str:
    return (
        f'<text x="{_INSET * (depth + 1)}" y="{top + 16}" font-weight="bold" paint-order="stroke"'
        f' stroke="{_COLOURS[frame.kind][0]}" stroke-width="5">{escape(frame.title)}</text>'
    )


def _box(box: Box, x: float, top: float, width: float) -> str:
    return (
        f'<g text-anchor="middle"><title>{escape(box.tooltip or box.label)}</title>'
        + _rectangle(box.kind, x - width / 2, top, width, _BOX_HEIGHT)
        + f'<text x="{x:.0f}" y="{top + (15 if box.detail else 21)}">{escape(_label(box))}</text>'
        + f'<text x="{x:.0f}" y="{top + 28}" font-size="10" fill="#57606a">{escape(box.detail)}</text></g>'
    )
