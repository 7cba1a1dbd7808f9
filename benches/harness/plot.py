"""Draws the headline figures as SVG, on a card of its own that suits light and dark pages."""

import math
from collections.abc import Callable
from html import escape
from statistics import median

from benches.harness.outcome import Goal
from benches.harness.report import number

TITLE = "Feedmill's speed on one core, as a multiple of each peer's and a share of each floor's"

_WIDTH, _TOP, _STEP = 980, 62, 19
_PEERS, _PEER_BARS, _FLOOR_BARS = 262, (470, 740), (820, 952)
_STYLE = """
text { font: 12px system-ui, Helvetica, Arial, sans-serif; fill: #1f2328 }
.card { fill: #fff; stroke: #d0d7de } .grid { stroke: #e4e8ec } .ink { stroke: #1f2328 }
.faint { fill: #59636e } .head { font-weight: 600 }
.met { fill: #6aaaf0 } .missed { fill: #f2a950 } .free { fill: #b6bfc9 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .faint { fill: #9aa4af }
  .card { fill: #0d1117; stroke: #3d444d } .grid { stroke: #262c36 } .ink { stroke: #e6edf3 }
  .met { fill: #2f74c8 } .missed { fill: #b8691a } .free { fill: #59636e }
}"""

Scale = Callable[[float], float]


def draw(pairs: list[tuple[Goal, Goal | None]]) -> str:
    """A line for each ratio to a peer, and the share of the floor that goes with it."""
    times = [v for peer, _ in pairs for v in (*peer.values, peer.target or 1)]
    shares = [v for _, floor in pairs if floor for v in floor.values]
    log = _scale(_PEER_BARS, math.log(min(1, *times) / 1.1), math.log(max(10, *times)))
    by_share = _scale(_FLOOR_BARS, 0, max([100, *shares]))

    def by_times(value: float) -> float:
        return log(math.log(value))

    bottom = _TOP + _STEP * len(pairs)
    heads = {16: "Workload", _PEERS: "Peer", _PEER_BARS[0]: "Times the peer (log scale)"}
    heads[_FLOOR_BARS[0]] = "Share of the floor"
    parts = [_text(x, 26, words, "head") for x, words in heads.items()]
    ticks = [(by_times(t), f"{t}x") for t in (1, 3, 10, 30, 100, 300) if t <= max(10, *times)]
    for x, label in ticks + [(by_share(t), f"{t}%") for t in (0, 50, 100)]:
        parts += [_line(x, _TOP - 8, x, bottom, "grid"), _text(x, 48, label, "faint", "middle")]

    last = ""
    for row, (peer, floor) in enumerate(pairs):
        y = _TOP + _STEP * (row + 0.5)
        if peer.workload != last:
            parts.append(_text(16, y + 4, (last := peer.workload).replace("`", "")))
        parts.append(_text(_PEERS, y + 4, peer.against.replace("`", ""), "faint"))
        parts += _bar(peer, by_times, 1, y, "x", _PEER_BARS[0])
        parts += _bar(floor, by_share, 0, y, "%", _FLOOR_BARS[0]) if floor else []

    height = bottom + 40
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" '
            f'width="{_WIDTH}" height="{height}" role="img">',
            f"<title>{escape(TITLE)}</title>",
            f"<style>{_STYLE}</style>",
            f'<rect class="card" x="0.5" y="0.5" width="{_WIDTH - 1}" height="{height - 1}" '
            'rx="6"/>',
            *parts,
            *_legend(bottom + 20),
            "</svg>\n",
        ]
    )


def _scale(span: tuple[int, int], low: float, high: float) -> Scale:
    return lambda value: span[0] + (span[1] - span[0]) * (value - low) / (high - low)


def _bar(goal: Goal, scale: Scale, base: float, y: float, unit: str, left: float) -> list[str]:
    middle, ends = median(goal.values), [scale(min(goal.values)), scale(max(goal.values))]
    style = "free" if goal.target is None else "met" if goal.met else "missed"
    parts = [_box(*sorted([scale(base), scale(middle)]), y, style), _line(ends[0], y, ends[1], y)]
    if goal.target is not None:
        parts.append(_line(scale(goal.target), y - 8, scale(goal.target), y + 8, width=2))
    return [*parts, _text(left - 8, y + 4, f"{number(middle)}{unit}", anchor="end")]


def _legend(y: float) -> list[str]:
    marks = {
        "Target met": lambda x: _box(x, x + 16, y, "met"),
        "Target missed": lambda x: _box(x, x + 16, y, "missed"),
        "No target": lambda x: _box(x, x + 16, y, "free"),
        "Target": lambda x: _line(x + 14, y - 8, x + 14, y + 8, width=2),
        "Range of the rounds": lambda x: _line(x, y, x + 16, y),
    }
    placed = zip(range(16, _WIDTH, 130), marks.items(), strict=False)
    return [mark(x) + _text(x + 22, y + 4, words, "faint") for x, (words, mark) in placed]


def _box(left: float, right: float, y: float, style: str) -> str:
    place = f'x="{left:.1f}" y="{y - 6:.1f}" width="{right - left:.1f}" height="12"'
    return f'<rect class="{style}" {place}/>'


def _line(x1: float, y1: float, x2: float, y2: float, style: str = "ink", width: int = 1) -> str:
    path = f"M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}"
    return f'<path class="{style}" stroke-width="{width}" d="{path}"/>'


def _text(x: float, y: float, words: str, style: str = "", anchor: str = "start") -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text class="{style}" {place}>{escape(words)}</text>'
