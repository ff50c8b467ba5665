"""ggml's side, from the shared libraries of the llama-cpp-python package."""

import ctypes
import itertools
import sysconfig
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from .problem import Matrix, Weights, count_turns
from .timing import Call

F32 = 0
TYPES = {
    "MXFP4": 39,
    "IQ4_NL": 20,
    "Q4_0": 2,
    "NVFP4": 40,
    "Q4_K": 12,
    "Q6_K": 14,
    "Q8_0": 8,
    "BF16": 30,
}
K_QUANTS = {"Q4_K", "Q6_K"}
K_QUANT_BLOCK = 256


class ContextParams(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("buffer", c_void_p), ("no_alloc", c_bool))


P = c_void_p
# Each function's result, then its parameters.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "backend_alloc_ctx_tensors_from_buft": (P, P, P),
    "backend_buffer_free": (None, P),
    "backend_buft_name": (c_char_p, P),
    "backend_cpu_buffer_type": (P,),
    "backend_cpu_init": (P,),
    "backend_cpu_set_n_threads": (None, P, c_int),
    "backend_dev_backend_reg": (P, P),
    "backend_get_device": (P, P),
    "backend_graph_compute": (c_int, P, P),
    "backend_reg_get_proc_address": (P, P, c_char_p),
    "backend_supports_op": (c_bool, P, P),
    "backend_tensor_get": (None, P, P, c_size_t, c_size_t),
    "backend_tensor_set": (None, P, P, c_size_t, c_size_t),
    "build_forward_expand": (None, P, P),
    "init": (P, ContextParams),
    "log_set": (None, P, P),
    "mul_mat": (P, P, P, P),
    "new_graph_custom": (P, P, c_size_t, c_bool),
    "new_tensor_2d": (P, P, c_int, c_int64, c_int64),
    "quantize_chunk": (c_size_t, c_int, P, P, c_int64, c_int64, c_int64, P),
    "row_size": (c_size_t, c_int, c_int64),
    "version": (c_char_p,),
}

# The processor's flag for each of ggml's instruction sets.
NATIVE_FLAGS = {"avx2": "avx2", "avx512": "avx512f", "avx512_vnni": "avx512_vnni"}


class Ggml:
    """The C library, whose functions are this object's without their prefix."""

    def __init__(self, threads: int, avx2: Path | None) -> None:
        """Loads the native build, or the AVX2 one that is installed in `avx2`."""
        packages = avx2 or Path(sysconfig.get_path("platlib"))
        folder = packages / "llama_cpp" / "lib"
        self.library = ctypes.CDLL(str(folder / "libggml-cpu.so"))
        for name, (result, *parameters) in SIGNATURES.items():
            function = getattr(self.library, f"ggml_{name}")
            function.restype, function.argtypes = result, parameters

        self.silence = ctypes.CFUNCTYPE(None, c_int, c_char_p, P)(lambda *_: None)
        self.log_set(self.silence, None)
        self.backend = self.backend_cpu_init()
        self.backend_cpu_set_n_threads(self.backend, threads)
        self.layouts = {"plain": self.backend_cpu_buffer_type()} | self.find_repack()
        self.require_native_kernels(avx2 is not None)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.library, f"ggml_{name}")

    def find_repack(self) -> dict[str, int]:
        device = self.backend_get_device(self.backend)
        address = self.backend_reg_get_proc_address(
            self.backend_dev_backend_reg(device), b"ggml_backend_dev_get_extra_bufts"
        )
        extras = ctypes.CFUNCTYPE(ctypes.POINTER(P), P)(address)(device)
        for layout in itertools.takewhile(bool, extras):
            if self.backend_buft_name(layout) == b"CPU_REPACK":
                return {"repack": layout}
        return {}

    def require_native_kernels(self, only_avx2: bool) -> None:
        flags = ["avx2"] if only_avx2 else Path("/proc/cpuinfo").read_text().split()
        if only_avx2 and self.cpu_has_avx512():
            raise SystemExit("bench: the AVX2 build of ggml uses AVX-512")
        missing = [
            name
            for name, flag in NATIVE_FLAGS.items()
            if flag in flags and not getattr(self, f"cpu_has_{name}")()
        ]
        if "repack" not in self.layouts:
            missing.append("repack")
        if missing:
            raise SystemExit(
                f"bench: this ggml lacks its {', '.join(missing)} kernels, so it is"
                " no fair peer; delete build/venv and rerun, without SOURCE_DATE_EPOCH"
            )

    def new_context(self) -> int:
        """Returns a context for tensors' descriptions alone."""
        return int(self.init(ContextParams(1 << 20, None, True)))


class GgmlMatmul:
    def __init__(self, ggml: Ggml, weights: Weights, kind: int, layout: str) -> None:
        self.ggml, self.weights = ggml, weights
        self.stored_bytes = weights.n * ggml.row_size(kind, weights.k)
        context = ggml.new_context()
        self.copies = [
            ggml.new_tensor_2d(context, kind, weights.k, weights.n)
            for _ in range(weights.count_copies(self.stored_bytes))
        ]
        self.buffers = [
            ggml.backend_alloc_ctx_tensors_from_buft(context, ggml.layouts[layout])
        ]
        row = ggml.new_tensor_2d(context, F32, weights.k, 1)
        self.supported: bool = ggml.backend_supports_op(
            ggml.backend, ggml.mul_mat(context, self.copies[0], row)
        )
        if not self.supported:
            return
        data = np.empty(self.stored_bytes, np.uint8)
        source, target = weights.values.ctypes.data, data.ctypes.data
        ggml.quantize_chunk(kind, source, target, 0, weights.n, weights.k, None)
        for copy in self.copies:
            ggml.backend_tensor_set(copy, data.ctypes.data, 0, data.nbytes)

    def close(self) -> None:
        for buffer in self.buffers:
            self.ggml.backend_buffer_free(buffer)

    def prepare(self, x: Matrix) -> tuple[Call, Matrix]:
        """Returns a call that multiplies by the next copy, and the first product."""
        ggml, context = self.ggml, self.ggml.new_context()
        source = ggml.new_tensor_2d(context, F32, self.weights.k, len(x))
        results = [
            ggml.mul_mat(context, self.copies[i], source)
            for i in range(count_turns(x, len(self.copies)))
        ]
        self.buffers.append(
            ggml.backend_alloc_ctx_tensors_from_buft(context, ggml.layouts["plain"])
        )
        ggml.backend_tensor_set(source, x.ctypes.data, 0, x.nbytes)

        product = np.zeros((len(x), self.weights.n), np.float32)
        graphs = [ggml.new_graph_custom(context, 4, False) for _ in results]
        for graph, result in zip(graphs, results, strict=True):
            ggml.build_forward_expand(graph, result)
            # Faults the result's pages in.
            ggml.backend_tensor_set(result, product.ctypes.data, 0, product.nbytes)
        turns, compute = itertools.cycle(graphs), ggml.backend_graph_compute

        def call() -> None:
            compute(ggml.backend, next(turns))

        call()
        ggml.backend_tensor_get(results[0], product.ctypes.data, 0, product.nbytes)
        return call, product
