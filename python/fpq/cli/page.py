"""A report as one page of HTML and SVG, with no script and nothing to fetch."""

import html
import math
from collections.abc import Iterable, Sequence
from typing import Any

from .._errors import make_printable
from . import quality
from .text import spell_bytes

Json = dict[str, Any]
COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b8860b", "#56b4e9"]
STYLE = """
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 66rem; margin: 1.5rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; margin: 0 } h2 { font-size: 1.1rem; margin: 1.4rem 0 0 }
h1, td, figcaption { overflow-wrap: anywhere }
p { margin: .2rem 0 .6rem; opacity: .75 }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .6rem; text-align: right; border-bottom: 1px solid #8883 }
th:first-child, td:first-child { text-align: left }
td + td { white-space: nowrap }
thead th { position: sticky; top: 0; background: Canvas }
.grids { display: grid; gap: 1rem;
  grid-template-columns: repeat(auto-fit, minmax(18rem, 1fr)) }
figure { margin: 0; max-width: 32rem } svg { width: 100% }
text { fill: currentColor; font-size: 12px; text-anchor: middle }
line { stroke: currentColor }
"""


def escape(text: str) -> str:
    return html.escape(make_printable(text))


def get_color(index: int) -> str:
    return COLORS[index % len(COLORS)]


def label(index: int, name: str) -> str:
    return f'<span style="color: {get_color(index)}">&#9632;</span> {escape(name)}'


def spell_error(fields: Json) -> str:
    error = fields["relative_rms"]
    return "&ndash;" if error is None else f"{100 * error:.2f}%"


def draw_table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>\n" for row in rows)
    head = f"<thead><tr><th>{'</th><th>'.join(heads)}</th></tr></thead>"
    return f'<div style="overflow-x: auto"><table>{head}\n{body}</table></div>'


def draw_quality(report: Json) -> str:
    if "text" not in report:
        return ""
    rows = quality.list_rows(report)
    for index, row in enumerate(rows[-len(report["studies"]) :]):
        row[0] = label(index, row[0])
    return (
        f"<p>{escape(quality.explain(report))}</p>\n"
        f"{draw_table(quality.HEADS, rows)}\n<h2>Sizes and errors</h2>"
    )


def draw_grid(index: int, grid: Json) -> str:
    def place(value: float) -> float:
        return round(170 + 165 * value / float(grid["edges"][-1]), 1)

    tallest = max(grid["counts"]) or 1
    steps = zip(grid["edges"][1:], grid["counts"], strict=True)
    outline = "".join(
        f"V{140 - 130 * count / tallest:.1f}H{place(edge)}" for edge, count in steps
    )
    weight = min(0.7, 3 / math.sqrt(len(grid["values"])))
    shapes = [
        f'<path d="M5 140{outline}V140Z" fill="{get_color(index)}" opacity=".6"/>'
    ]
    shapes += [
        f'<line x1="{x}" x2="{x}" y1="5" y2="145" stroke-width="{weight:.2f}"/>'
        for x in map(place, grid["values"])
    ]
    shapes += [f'<text x="{place(v)}" y="160">{v}</text>' for v in (-1, 0, 1)]
    return (
        f"<figure><figcaption>{label(index, grid['scheme'])}</figcaption>"
        '<svg viewBox="0 0 340 165" role="img" aria-label="Weights over the grid">'
        f"{''.join(shapes)}</svg></figure>"
    )


def draw_rules(top: float) -> list[str]:
    shapes = []
    for share in (0, 0.5, 1):
        y = 150 - 140 * share
        shapes.append(f'<line x1="55" x2="1000" y1="{y}" y2="{y}" opacity=".2"/>')
        shapes.append(f'<text x="25" y="{y + 4}">{100 * top * share:.3g}%</text>')
    return shapes


def draw_errors(studies: Sequence[Json]) -> str:
    errors = [
        layer["relative_rms"] or 0 for study in studies for layer in study["layers"]
    ]
    if not any(errors):
        return (
            "<p>There is no error to show. A quantized checkpoint needs"
            " <code>--reference</code>, and layers with no rotation, smoothing or"
            " branch.</p>"
        )
    top = 1.1 * max(errors)
    shapes = draw_rules(top)
    for index, study in enumerate(studies):
        for position, layer in enumerate(study["layers"]):
            x = 60 + 935 * (position + 0.5) / len(study["layers"])
            y = 150 - 140 * (layer["relative_rms"] or 0) / top
            title = f"<title>{escape(layer['name'])}: {spell_error(layer)}</title>"
            shapes.append(
                f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.2"'
                f' fill="{get_color(index)}">{title}</circle>'
            )
    figure = (
        '<svg viewBox="0 0 1000 160" role="img" aria-label="Error by'
        f' layer">{"".join(shapes)}</svg>'
    )
    return (
        "<p>Relative RMS error of each quantized tensor,"
        f" in the model's order.</p>{figure}"
    )


def draw_tradeoff(studies: Sequence[Json]) -> str:
    points = [
        (s["total"]["bits_per_weight"], s["total"]["relative_rms"]) for s in studies
    ]
    if len(points) < 2 or not all(error for _, error in points):
        return ""
    low, high = math.floor(min(points)[0]), math.floor(max(points)[0]) + 1
    top = 1.1 * max(error for _, error in points)
    shapes = draw_rules(top)

    def place(bits: float) -> float:
        return round(80 + 890 * float(bits - low) / float(high - low), 1)

    shapes += [
        f'<text x="{place(bits)}" y="168">{bits} bits</text>'
        for bits in range(low, high + 1)
    ]
    for index, (bits, error) in enumerate(points):
        title = f"<title>{escape(studies[index]['name'])}</title>"
        shapes.append(
            f'<circle cx="{place(bits)}" cy="{150 - 140 * error / top:.1f}" r="6"'
            f' opacity=".8" fill="{get_color(index)}">{title}</circle>'
        )
    return (
        '<h2>Error against bits</h2><svg viewBox="0 0 1000 175"'
        f' role="img">{"".join(shapes)}</svg>'
    )


def list_layers(studies: Sequence[Json]) -> str:
    heads = ["Tensor", "Shape"]
    for index, study in enumerate(studies):
        heads += [label(index, study["name"]), "Error"]
    by_name = [{layer["name"]: layer for layer in study["layers"]} for study in studies]
    rows = []
    all_layers = {name: layer for layers in by_name for name, layer in layers.items()}
    for name, any_layer in all_layers.items():
        rows.append([escape(name), " &times; ".join(map(str, any_layer["shape"]))])
        for layer in (layers.get(name) for layers in by_name):
            if layer:
                rows[-1] += [spell_bytes(layer["bytes"]), spell_error(layer)]
            else:
                rows[-1] += ["floats", ""]
    return draw_table(heads, rows)


def render(report: Json) -> str:
    studies = report["studies"]
    source = report["source"]
    title = escape(report["model"])
    totals = [
        [
            label(index, study["name"]),
            spell_bytes(study["total"]["bytes"]),
            f"{study['total']['bits_per_weight']:.2f}",
            spell_error(study["total"]),
        ]
        for index, study in enumerate(studies)
    ]
    grids = (
        draw_grid(i, grid) for i, study in enumerate(studies) for grid in study["grids"]
    )
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'">
<title>fpq: {title}</title><style>{STYLE}</style>
<h1>{title}</h1>
{draw_quality(report)}
<p>{source["weights"]:,} weights in {spell_bytes(source["bytes"])}.
Sizes below count the tensors that stay in floats, and errors do not.</p>
{draw_table(["Scheme", "Size", "Bits per weight", "Error"], totals)}
<h2>Weights over each grid</h2>
<p>Each weight is divided by its block's scale, and rounds to the nearest line.
Any past the last line is clipped.</p>
<div class="grids">{"".join(grids)}</div>
{draw_tradeoff(studies)}
<h2>Layers</h2>
{draw_errors(studies)}
{list_layers(studies)}
</html>
"""
