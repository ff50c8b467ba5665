"""ONNX Runtime's side: its 4-bit matmuls, with exact activations."""

import itertools
import os
from pathlib import Path
from typing import Any

import numpy as np

from .exact import NIBBLE_SIGNS, Expanded, Quantized
from .problem import Matrix, count_turns
from .timing import Call

# It has no kernel for MXFP4 or NVFP4 on a CPU.
OPERATORS = {"int4": "MatMulNBits", "nf4": "MatMulBnb4"}
DOMAIN = "com.microsoft"
BNB_NF4 = 1
ACCURACY_F32 = 1
# Sessions that take this many times the weights' bytes hold more than 4-bit codes.
MAX_GROWTH = 3


class OnnxRuntime:
    def __init__(self, threads: int) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        self.api = api = onnxruntime
        self.version: str = api.__version__
        # Each copy of the weights is a session. They share threads and scratch
        # memory, as a model's layers do, so no call waits for a thread to wake.
        api.set_global_thread_pool_sizes(threads, 1)
        arena = api.OrtAllocatorType.ORT_ARENA_ALLOCATOR
        memory = api.OrtMemoryInfo("Cpu", arena, 0, api.OrtMemType.DEFAULT)
        api.create_and_register_allocator(memory, api.OrtArenaCfg({}))
        self.options = api.SessionOptions()
        self.options.use_per_session_threads = False
        self.options.add_session_config_entry("session.use_env_allocators", "1")
        # The shared arena never shrinks, so the weights stay out of it.
        self.options.add_session_config_entry(
            "session.use_device_allocator_for_initializers", "1"
        )

    def open(self, model: bytes) -> Any:
        session = self.api.InferenceSession(
            model, self.options, providers=["CPUExecutionProvider"]
        )
        # The native session, without the wrapper, which also keeps the model's bytes.
        return session._sess


def write_model(weights: Quantized, copy: int) -> bytes:
    """Returns a model that multiplies x by one copy of the weights, into y."""
    from onnx import TensorProto, helper, numpy_helper

    n, k = weights.n, weights.k
    codes, scales = weights.get_copy(copy)
    attributes = {"N": n, "K": k, "block_size": weights.block}
    if weights.scheme == "nf4":
        # bitsandbytes puts the first code in the high nibble.
        codes, scales = (codes << 4 | codes >> 4).reshape(-1), scales.reshape(-1)
        attributes |= {"quant_type": BNB_NF4}
    else:
        codes = (codes ^ NIBBLE_SIGNS).reshape(n, -1, weights.block // 2)
        attributes |= {"bits": 4, "accuracy_level": ACCURACY_F32}
    operator, inputs = OPERATORS[weights.scheme], ["x", "codes", "scales"]
    graph = helper.make_graph(
        [helper.make_node(operator, inputs, ["y"], domain=DOMAIN, **attributes)],
        "matmul",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["M", k])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["M", n])],
        [
            numpy_helper.from_array(codes, "codes"),
            # Its scales have the activations' type.
            numpy_helper.from_array(scales.astype(np.float32), "scales"),
        ],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(DOMAIN, 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    return bytes(model.SerializeToString())


def count_resident_bytes() -> int:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE")


class OnnxMatmul:
    def __init__(self, runtime: OnnxRuntime, weights: Quantized) -> None:
        self.api, self.weights = runtime.api, weights
        before = count_resident_bytes()
        self.sessions = [
            runtime.open(write_model(weights, copy)) for copy in range(weights.copies)
        ]
        # A session does not tell how it packs its weights, but its size does.
        growth = count_resident_bytes() - before
        if growth > MAX_GROWTH * weights.copies * weights.stored_bytes:
            raise Expanded

    def close(self) -> None:
        self.sessions.clear()

    def prepare(self, x: Matrix) -> tuple[Call, Matrix]:
        """Returns a call that multiplies by the next copy, and the first product."""
        output = np.zeros((len(x), self.weights.n), np.float32)
        source, target = map(self.api.OrtValue.ortvalue_from_numpy, (x, output))
        # The bindings point into these arrays, and do not keep them alive.
        self.bound = x, output
        runs = []
        for session in self.sessions[: count_turns(x, len(self.sessions))]:
            binding = self.api.capi._pybind_state.SessionIOBinding(session)
            binding.bind_ortvalue_input("x", source._ortvalue)
            binding.bind_ortvalue_output("y", target._ortvalue)
            runs.append((session.run_with_iobinding, binding))
        turns, options = itertools.cycle(runs), self.api.RunOptions()

        def call() -> None:
            run, binding = next(turns)
            run(binding, options)

        call()
        product = output.copy()
        self.weights.require_exact("ONNX Runtime", x, product)
        # A session's first call at each M plans its memory.
        for _ in runs[1:]:
            call()
        return call, product
