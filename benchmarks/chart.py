"""A bar for each row, as SVG."""

from collections.abc import Mapping
from html import escape

LEFT, TOP, BARS, STEP = 190, 40, 400, 24


def draw(gains: Mapping[str, float]) -> str:
    scale = BARS / max([1, *gains.values()])
    bottom = TOP + STEP * len(gains)
    width, height = LEFT + BARS + 50, bottom + 28
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="13">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        f'<text x="{LEFT}" y="22" font-weight="bold">The faster rival\'s time / Tenon\'s</text>',
    ]
    for position, (name, gain) in enumerate(gains.items()):
        top, end = TOP + position * STEP, LEFT + gain * scale
        parts += [
            f'<text x="{LEFT - 8}" y="{top + 14}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{end - LEFT:.0f}" height="18" fill="#3b6ea5"/>',
            f'<text x="{end + 6:.0f}" y="{top + 14}">{gain:.2f}</text>',
        ]
    even = f"{LEFT + scale:.0f}"
    parts += [
        f'<path d="M{even} {TOP - 6}V{bottom}" stroke="black" stroke-dasharray="4 3"/>',
        f'<text x="{even}" y="{bottom + 16}" text-anchor="middle">as fast</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)
