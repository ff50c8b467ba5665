"""Matmuls, convolutions and pools."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .elementwise import add_division, add_elementwise
from .ir import FLOATS, LONG, SHORT, join, require, require_exact_sum, typed

SUMMED = ["f32"] * 4 + ["bf16", "f16", "f64", "i32", "i8"]
# Every block of MXFP4 holds these exactly.
WEIGHTS = [-2, -1, 0, 0, 1, 2]


def contract(element, formula, x, w, init):
    """Returns `init` plus the sums of products that `formula` names."""
    if element not in FLOATS:
        return init + np.einsum(formula, x.astype(np.int64), w.astype(np.int64))
    x, w, init = (array.astype(float) for array in (x, w, init))
    magnitude = abs(init) + np.einsum(formula, abs(x), abs(w))
    require_exact_sum(element, magnitude, np.append(x, init), w)
    return init + np.einsum(formula, x, w)


def add_product(block, name, x, w, shape, compute, attributes=""):
    init = block.add_init(x.element, shape)
    text = f"{name} {attributes} ins({typed([x, w])}) outs({typed([init])}) -> $type"
    result = block.add(text, compute, [x, w, init], x.element, shape)
    # What follows a product may be fused into it.
    for _ in range(block.module.between(0, 2)):
        result = block.module.pick([add_elementwise, add_division])(block, result)


def draw_matmul(block):
    x = block.take(ranks=(2, 3), elements=SUMMED)
    *batch, m, k = x.shape
    n = block.module.pick(SHORT + LONG[:6])
    require(x.data.size * n <= 100_000)
    w = block.add_new(x.element, (*batch, k, n), WEIGHTS)
    name = "linalg.batch_matmul" if batch else "linalg.matmul"

    def compute(*arrays):
        return contract(x.element, "...mk,...kn->...mn", *arrays)

    add_product(block, name, x, w, (*batch, m, n), compute)


def draw_quantized_matmul(block):
    x = block.take(ranks=(2, 3), elements=["f32", "bf16"])
    *rows, k = x.shape
    n = block.module.pick(SHORT + LONG[:6])
    require(x.data.size * n <= 100_000)
    w = block.add_new(x.element, (n, k), WEIGHTS)
    stored = f"!fpq.{w.type[:-1]}, mxfp4>"
    text = f"fpq.quantize {w} : {w.type} -> {stored}"
    quantized = block.add(text, lambda data: data, [w], w.element, w.shape)
    block.values.remove(quantized)
    quantized.type = stored

    def compute(*arrays):
        return contract(x.element, "...k,nk->...n", *arrays)

    add_product(block, "fpq.matmul", x, quantized, (*rows, n), compute)


# The axes of each op's input, filter and result. A window's axes are o, p and q.
CONVOLUTIONS = {
    "conv_1d_nwc_wcf": ("nwc", "qcf", "nwf"),
    "conv_1d_ncw_fcw": ("ncw", "fcq", "nfw"),
    "conv_2d_nhwc_hwcf": ("nhwc", "pqcf", "nhwf"),
    "conv_2d_nchw_fchw": ("nchw", "fcpq", "nfhw"),
    "conv_2d_nhwc_fhwc": ("nhwc", "fpqc", "nhwf"),
    "conv_2d_ngchw_gfchw": ("ngchw", "gfcpq", "ngfhw"),
    "conv_2d_nhwgc_gfhwc": ("nhwgc", "gfpqc", "nhwgf"),
    "conv_3d_ncdhw_fcdhw": ("ncdhw", "fcopq", "nfdhw"),
    "conv_3d_ndhwc_dhwcf": ("ndhwc", "opqcf", "ndhwf"),
    "depthwise_conv_1d_ncw_cw": ("ncw", "cq", "ncw"),
    "depthwise_conv_2d_nchw_chw": ("nchw", "cpq", "nchw"),
    "depthwise_conv_2d_nhwc_hwc": ("nhwc", "pqc", "nhwc"),
    "pooling_nhwc_sum": ("nhwc", "pq", "nhwc"),
    "pooling_nhwc_max": ("nhwc", "pq", "nhwc"),
    "pooling_nhwc_min": ("nhwc", "pq", "nhwc"),
    "pooling_nchw_max": ("nchw", "pq", "nchw"),
    "pooling_ncw_sum": ("ncw", "q", "ncw"),
}


def add_zero_padding(block, x, axes):
    module = block.module
    padded = "dhwc" if module.chance(0.1) else "dhw"
    widths = [[module.between(0, 2) * (a in padded) for _ in "lh"] for a in axes]
    shape = tuple(n + sum(pair) for n, pair in zip(x.shape, widths, strict=True))
    # Any other value is a near miss.
    value = block.add_constant(x.element, None, [0, 0, 0, 1])
    text = (
        f"tensor.pad {x} low{[low for low, _ in widths]}"
        f" high{[high for _, high in widths]} {{\n"
        f"^bb0({join(f'%{axis}: index' for axis in axes)}):\n"
        f"tensor.yield {typed([value])}\n}} : {x.type} to $type"
    )
    # The result's type must be static where the input's is.
    require(
        all(
            module.is_dynamic(a) == module.is_dynamic(b)
            for a, b in zip(x.shape, shape, strict=True)
        )
    )

    def compute(data, fill):
        return np.pad(data, widths, constant_values=fill)

    return block.add(text, compute, [x, value], x.element, shape)


def draw_convolution(block):
    module = block.module
    name = module.pick([*CONVOLUTIONS])
    axes, filter_axes, result_axes = CONVOLUTIONS[name]
    x = block.take(ranks=[len(axes)], elements=SUMMED)
    require(0 < x.data.size <= 5000)
    if module.chance(0.5):
        x = add_zero_padding(block, x, axes)
    sizes = dict(zip(axes, x.shape, strict=True), f=module.pick([1, 2, 3, 8, 33]))
    moving = [(axis, tap) for axis, tap in ("do", "hp", "wq") if axis in axes]
    strides, dilations = ([module.pick([1, 1, 2, 3]) for _ in moving] for _ in "sd")
    spans = []
    for (axis, tap), stride, dilation in zip(moving, strides, dilations, strict=True):
        sizes[tap] = module.between(1, min(3, (sizes[axis] - 1) // dilation + 1))
        spans.append((sizes[tap] - 1) * dilation + 1)
        sizes[axis] = (sizes[axis] - spans[-1]) // stride + 1
    filter_shape, shape = (
        tuple(sizes[axis] for axis in each) for each in (filter_axes, result_axes)
    )
    require(x.data.size * np.prod(filter_shape) <= 100_000 * sizes["c"])
    w = block.add_new(x.element, filter_shape, WEIGHTS)

    def compute(data, weights, init):
        dims = [axes.index(axis) for axis, _ in moving]
        steps = [strides[dims.index(d)] if d in dims else 1 for d in range(len(axes))]
        windows = sliding_window_view(data, spans, dims)
        windows = windows[tuple(np.s_[::step] for step in steps + dilations)]
        if name.endswith(("max", "min")):
            combine = np.maximum if name.endswith("max") else np.minimum
            return combine(init, combine.reduce(windows.reshape(*shape, -1), -1))
        taps = "".join(tap for _, tap in moving)
        weights = np.ones_like(weights) if name.endswith("sum") else weights
        formula = f"{axes}{taps},{filter_axes}->{result_axes}"
        return contract(x.element, formula, windows, weights, init)

    attributes = join(
        f"{key} = dense<{values}> : tensor<{len(values)}xi64>"
        for key, values in (("strides", strides), ("dilations", dilations))
    )
    add_product(block, f"linalg.{name}", x, w, shape, compute, f"{{{attributes}}}")
    # A network keeps its channels last from one to the next.
    if module.chance(0.5):
        block.attempt(draw_convolution)
