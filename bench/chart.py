"""A chart of horizontal bars as SVG. It brings its own background, so any page can show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from xml.sax.saxutils import escape

WIDTH, MARGIN, LINE = 760, 20, 36
BARS_FROM, BARS_TO = 390, 680

STYLE = """
svg { --paper: #fff; --ink: #1f2328; --faint: #59636e; --ours: #0969da; --theirs: #9aa4af }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #f0f6fc; --faint: #9198a1; --ours: #4493f8; --theirs: #59636e }
}
text { font: 13px system-ui, sans-serif; fill: var(--ink) }
.title { font-size: 15px; font-weight: 600 }
.note { font-size: 11px; fill: var(--faint) }
.paper { fill: var(--paper) } .ours { fill: var(--ours) } .theirs { fill: var(--theirs) }
"""


@dataclass(frozen=True)
class Bar:
    length: float
    caption: str
    ours: bool = True


@dataclass(frozen=True)
class Group:
    """Bars under one label and its note. The chart's whole width stands for `full`."""

    label: str
    note: str
    bars: Sequence[Bar]
    full: float


def svg(title: str, subtitle: str, groups: Sequence[Group]) -> str:
    top = MARGIN + 48
    height = top + len(groups) * LINE + MARGIN // 2
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}">',
        f"<title>{escape(title)}</title>",
        f"<style>{STYLE}</style>",
        f'<rect class="paper" width="{WIDTH}" height="{height}" rx="6"/>',
        _text(MARGIN, MARGIN + 10, title, "title"),
        _text(MARGIN, MARGIN + 28, subtitle, "note"),
        *(_group(group, top + place * LINE) for place, group in enumerate(groups)),
        "</svg>\n",
    ]
    return "\n".join(parts)


def _group(group: Group, top: int) -> str:
    parts = [_text(MARGIN, top + 11, group.label), _text(MARGIN, top + 25, group.note, "note")]
    thickness = (LINE - 10) // len(group.bars)
    for place, bar in enumerate(group.bars):
        y = top + place * thickness
        width = max(1, round(bar.length / group.full * (BARS_TO - BARS_FROM)))
        box = f'x="{BARS_FROM}" y="{y}" width="{width}" height="{thickness - 1}"'
        parts.append(f'<rect class="{"ours" if bar.ours else "theirs"}" {box} rx="2"/>')
        kind = "" if bar.ours else "note"
        parts.append(_text(BARS_FROM + width + 6, y + thickness // 2 + 4, bar.caption, kind))
    return "\n".join(parts)


def _text(x: int, y: int, text: str, kind: str = "") -> str:
    return f'<text class="{kind}" x="{x}" y="{y}">{escape(text)}</text>'
