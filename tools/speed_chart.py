"""Draws docs/speed.svg from the first matmul table of docs/performance.md."""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
CHART = DOCS / "speed.svg"
# The table's rows that the chart shows.
COLORS = {
    "nvfp4 x int8": "#0072b2",
    "mxfp4 x int8": "#d55e00",
    "nvfp4 x f32": "#009e73",
}
WIDTH, HEIGHT = 720, 350
LEFT, RIGHT, TOP, BOTTOM = 45, 705, 95, 300  # The edges of the plot.
BAR_WIDTH = 34


@dataclass
class Row:
    peer: str
    speedups: dict[int, float]  # By M.


def read_table(page: str) -> dict[str, Row]:
    """A cell has a speedup for each shape of weight, of which the lowest is kept."""
    table = page[page.index("| Weights x activations |") :]
    lines = itertools.takewhile(lambda line: line.startswith("|"), table.splitlines())
    header, _, *body = (
        [cell.strip(" `") for cell in line.strip("|").split("|")] for line in lines
    )
    sizes = [int(cell.removeprefix("M = ")) for cell in header[2:-1]]
    rows = {}
    for pairing, peer, *cells, _ in body:
        lowest = (min(map(float, cell.split(","))) for cell in cells)
        rows[pairing] = Row(peer, dict(zip(sizes, lowest, strict=True)))
    return rows


def draw_text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{text}</text>'


def draw_box(x: float, y: float, width: float, height: float, color: str) -> str:
    size = f'width="{width:.0f}" height="{height:.1f}"'
    return f'<rect x="{x:.0f}" y="{y:.1f}" {size} fill="{color}"/>'


def draw_legend(rows: dict[str, Row]) -> list[str]:
    title = "fpq's matmul speedup over other libraries (higher is better)"
    shapes = [f'<g font-weight="bold">{draw_text(LEFT, 20, title, "start")}</g>']
    for index, (pairing, color) in enumerate(COLORS.items()):
        weights, activations = pairing.split(" x ")
        label = f"{weights} weights, {activations} activations"
        y = 42 + 18 * index
        shapes += [
            draw_box(LEFT, y - 11, 12, 12, color),
            draw_text(LEFT + 18, y, label, "start"),
            draw_text(LEFT + 260, y, f"against {rows[pairing].peer}", "start"),
        ]
    return shapes


def draw_plot(rows: dict[str, Row]) -> list[str]:
    series = [rows[pairing].speedups for pairing in COLORS]
    limit = math.ceil(max(max(speedups.values()) for speedups in series))
    unit = (BOTTOM - TOP) / limit
    shapes = []
    for tick in range(limit + 1):
        y = BOTTOM - tick * unit
        shapes += [
            draw_box(LEFT, y, RIGHT - LEFT, 1, "#333" if tick == 1 else "#ddd"),
            draw_text(LEFT - 8, y + 4, f"{tick}x", "end"),
        ]
    for group, size in enumerate(series[0]):
        center = LEFT + (group + 0.5) * (RIGHT - LEFT) / len(series[0])
        shapes.append(draw_text(center, BOTTOM + 18, f"M = {size}"))
        for index, color in enumerate(COLORS.values()):
            speedup = series[index][size]
            x = center + (index - len(series) / 2) * BAR_WIDTH
            y = BOTTOM - speedup * unit
            shapes += [
                draw_box(x + 1, y, BAR_WIDTH - 2, BOTTOM - y, color),
                draw_text(x + BAR_WIDTH / 2, y - 5, f"{speedup:.2f}"),
            ]
    return shapes


def generate() -> str:
    rows = read_table((DOCS / "performance.md").read_text())
    caption = "M is the number of activation rows. A bar is the lowest speedup"
    caption += " among the measured weight shapes."
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}"'
        f' width="{WIDTH}" font-family="sans-serif" font-size="12">',
        draw_box(0, 0, WIDTH, HEIGHT, "white"),
        *draw_legend(rows),
        *draw_plot(rows),
        draw_text((LEFT + RIGHT) / 2, HEIGHT - 10, caption),
        "</svg>\n",
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    CHART.write_text(generate())
