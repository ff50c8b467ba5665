"""OpenVINO's side: compressed weights by exact activations."""

import itertools
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .exact import NIBBLE_SIGNS, Expanded, Quantized
from .problem import Matrix, count_turns
from .timing import Call

# For each scheme, the element types that can hold it, and the type of its scales.
FORMATS = {
    "mxfp4": (("f4e2m1",), "f8e8m0"),
    "nvfp4": (("f4e2m1",), "f8e4m3"),
    "nf4": (("nf4",), "f32"),
    "int4": (("i4", "u4"), "f16"),
}


class OpenVino:
    def __init__(self, threads: int) -> None:
        # The package imports its model converter if it can, and that reports the
        # import wherever openvino-telemetry is installed.
        sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
        import openvino

        self.api, self.core = openvino, openvino.Core()
        self.version: str = openvino.get_version().partition("-")[0]
        self.config = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            # Pinning costs time in each call, which a model pays once for all layers.
            "ENABLE_CPU_PINNING": False,
            # By default it rounds activations to bf16 or int8, where those are fast.
            "INFERENCE_PRECISION_HINT": "f32",
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
        }

    def widen(self, data: NDArray[Any], element: str, shape: list[int]) -> Any:
        """Returns a node that converts the constant in `data`'s bytes to f32."""
        tensor = self.api.Tensor(getattr(self.api.Type, element), shape)
        tensor.data.reshape(-1).view(np.uint8)[:] = data.reshape(-1).view(np.uint8)
        return self.api.opset13.convert(self.api.op.Constant(tensor), "f32")

    def build_model(self, weights: Quantized, element: str, copy: int) -> Any:
        """Spells the decoding out, in the pattern that OpenVINO fuses in a matmul."""
        ops, n, k = self.api.opset13, weights.n, weights.k
        blocks = [n, k // weights.block]
        codes, stored_scales = weights.get_copy(copy)
        if element == "u4":
            values = ops.subtract(
                self.widen(codes ^ NIBBLE_SIGNS, element, [*blocks, weights.block]),
                self.widen(np.array(8, np.uint8), "u8", []),
            )
        else:
            values = self.widen(codes, element, [*blocks, weights.block])
        scales = self.widen(stored_scales, FORMATS[weights.scheme][1], [*blocks, 1])
        if weights.global_scale is not None:
            scales = ops.multiply(scales, ops.constant(weights.global_scale))
        matrix = ops.reshape(ops.multiply(values, scales), [n, k], special_zero=False)
        # M is dynamic, as it is for fpq.
        x = ops.parameter([-1, k], np.float32)
        product = ops.matmul(x, matrix, transpose_a=False, transpose_b=True)
        return self.api.Model([product], [x])

    def compile(self, weights: Quantized, element: str, copy: int) -> Any:
        model = self.build_model(weights, element, copy)
        return self.core.compile_model(model, "CPU", self.config)


def reads_four_bits(compiled: Any) -> bool:
    """Tells whether the compiled matmul's own operand has 4-bit elements."""
    return any(
        node.get_rt_info()["layerType"].astype(str) == "FullyConnected"
        and node.get_input_element_type(1).bitwidth == 4
        for node in compiled.get_runtime_model().get_ordered_ops()
    )


class OpenVinoMatmul:
    def __init__(self, openvino: OpenVino, weights: Quantized, element: str) -> None:
        self.api, self.weights = openvino.api, weights
        models = [openvino.compile(weights, element, 0)]
        if not reads_four_bits(models[0]):
            raise Expanded
        for copy in range(1, weights.copies):
            models.append(openvino.compile(weights, element, copy))
        self.requests = [model.create_infer_request() for model in models]

    def close(self) -> None:
        self.requests.clear()

    def prepare(self, x: Matrix) -> tuple[Call, Matrix]:
        """Returns a call that multiplies by the next copy, and the first product."""
        output = np.zeros((len(x), self.weights.n), np.float32)
        source, target = (self.api.Tensor(a, shared_memory=True) for a in (x, output))
        # The requests point into these arrays, and do not keep them alive.
        self.bound = x, output
        requests = self.requests[: count_turns(x, len(self.requests))]
        for request in requests:
            request.set_input_tensor(source)
            request.set_output_tensor(target)
        # The native method, without the wrapper that converts inputs and results.
        turns, infer = (
            itertools.cycle(requests),
            self.api._pyopenvino.InferRequest.infer,
        )

        def call() -> None:
            # There are no new inputs, and the output is shared and is not text.
            infer(next(turns), {}, True, False)

        call()
        product = output.copy()
        self.weights.require_exact("OpenVINO", x, product)
        # A model's first call at each M picks its kernel, and may repack.
        for _ in requests[1:]:
            call()
        return call, product
