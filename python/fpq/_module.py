"""Compiles and calls MLIR modules."""

import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from . import _native, _objects
from ._arrays import HOST, Cuda, Place, find_place, to_numpy
from ._errors import Error, Remark
from ._once import share
from ._scheme import Scheme
from ._sealing import SealedDeviceArray, seal
from ._tensor import QuantizedTensor
from ._types import DYNAMIC, Shape, ValueType

Source = str | bytes | os.PathLike[str]


def read(source: Source) -> bytes:
    if isinstance(source, os.PathLike):
        return Path(source).read_bytes()
    return source.encode() if isinstance(source, str) else source


def optimize(source: Source, pipeline: str) -> str:
    """Runs a pass pipeline on an MLIR module, and returns the result as text.

    Args:
        source: The module, as MLIR text, bytecode or a `Path`.
        pipeline: The passes, such as "fpq-quantize{weights=nvfp4},canonicalize".
            See docs/reference/passes.md.
    """
    module = _native.Module(read(source))
    module.run(pipeline)
    _objects.report(module.get_remarks())
    return str(module)


def set_threads(threads: int) -> None:
    """Sets the number of threads that CPU kernels run on.

    Kernels then use fpq's own thread pool, even if an earlier `import fpq.torch` had
    moved them to PyTorch's.

    Args:
        threads: The size of the pool, up to 1024, or 0 for one thread per processor.
    """
    if not 0 <= threads <= 1024:
        raise Error(f"expected 0 to 1024 threads, but got {threads}")
    _native.use_threads(threads)


class Function:
    """A compiled function of arrays, numbers and quantized tensors."""

    def __init__(
        self,
        module: _native.Module,
        on_device: bool,
        name: str,
        arguments: Sequence[Any],
        results: Sequence[Any],
        result_attributes: Sequence[dict[bytes, Any]] | None,
    ) -> None:
        self.module, self.on_device, self.name = module, on_device, name
        self.result_attributes = result_attributes or [{} for _ in results]
        self.updates = [each.get(b"fpq.updates") for each in self.result_attributes]
        self.arguments = [ValueType(*fields) for fields in arguments]
        self.results = [
            ValueType(*fields)
            for fields, updated in zip(results, self.updates, strict=True)
            if updated is None
        ]

    def lend_array(self, value: Any, is_updated: bool) -> Any:
        place = find_place(value)
        array = place.adopt(value)
        is_misplaced = (place.device >= 0) != self.on_device
        is_frozen = isinstance(array, SealedDeviceArray) or (
            place is HOST and not array.flags.writeable
        )
        if is_updated and (is_misplaced or is_frozen or not place.is_dense(array)):
            raise Error(
                "it is updated, so it must be contiguous, writable and on the target"
            )
        if is_updated:
            place.mark_updated(array)
        if is_misplaced:
            place = Cuda() if self.on_device else HOST
            array = place.upload(to_numpy(array))
        if place.get_dtype(array) == np.uint16:
            array = array.view(np.int16)
        return place.lend(array)

    def lend_updated_parts(self, scheme: str, shape: Shape, parts: Any) -> list[Any]:
        """A `QuantizedTensor` is read-only, so the caller keeps the arrays itself."""
        names = [part.name for part in Scheme(scheme).get_parts(shape)]
        names += ["row length"] * (shape[-1] == DYNAMIC)
        if not isinstance(parts, list | tuple) or len(parts) != len(names):
            raise Error(
                f"it is updated, so it must be a list of its {', '.join(names)}"
            )
        if shape[-1] != DYNAMIC:
            return [self.lend_array(part, True) for part in parts]
        arrays = [self.lend_array(part, True) for part in parts[:-1]]
        return [*arrays, np.array(parts[-1], np.int64)]

    def lend(self, index: int, value: Any) -> list[Any]:
        kind = self.arguments[index]
        if kind.shape is None:
            given = to_numpy(value)
            number = given.astype(kind.dtype).reshape(())
            if kind.dtype.kind in "biu" and number != given:
                raise Error(f"{value} is no {kind.element}")
            return [HOST.lend(number)]
        if not kind.scheme:
            return [self.lend_array(value, index in self.updates)]
        if index in self.updates:
            return self.lend_updated_parts(kind.scheme, kind.shape, value)
        if not isinstance(value, QuantizedTensor) or value.scheme.name != kind.scheme:
            raise Error(f"expected a QuantizedTensor in {kind.scheme}")
        if value.order is not None:
            raise Error(
                "its columns are reordered, which a module's type cannot say; pass"
                " with_order(None), and gather the input's columns by its order"
            )
        if len(value.shape) != len(kind.shape) or any(
            size not in (DYNAMIC, actual)
            for size, actual in zip(kind.shape, value.shape, strict=True)
        ):
            raise Error(f"expected the shape {kind.shape}, but got {value.shape}")
        arrays = [self.lend_array(part, False) for part in value.parts]
        if kind.shape[-1] == DYNAMIC:
            arrays.append(np.array(value.shape[-1], np.int64))
        return arrays

    @staticmethod
    def list_deliveries(kind: ValueType, place: Place) -> list[_native.Delivery]:
        """Numbers stay on the host, whatever the target."""
        if not kind.scheme or not kind.shape:
            return [(HOST if kind.shape is None else place).delivery]
        parts = [place.delivery] * len(Scheme(kind.scheme).get_parts(kind.shape))
        return [*parts, HOST.delivery] if kind.shape[-1] == DYNAMIC else parts

    def take(self, kind: ValueType, results: Iterator[Any], place: Place) -> Any:
        arrays = [next(results) for _ in self.list_deliveries(kind, place)]
        if kind.shape is None:
            return HOST.take(arrays[0]).view(kind.dtype).item()
        if not kind.scheme:
            return place.take(arrays[0])
        length = int(arrays.pop()) if kind.shape[-1] == DYNAMIC else kind.shape[-1]
        parts = [place.take(array) for array in arrays]
        parts = [*map(Cuda().adopt if self.on_device else to_numpy, parts)]
        # Results may share memory, so the parts are copied if there are others.
        if len(self.results) == 1:
            parts = [*map(seal, parts)]
        return QuantizedTensor(kind.scheme, (*parts[0].shape[:-1], length), parts)

    def __call__(self, *values: Any) -> Any:
        """Returns None, a result, or a tuple, in the library of the first array."""
        self.warn_if_untracked(values)
        return self.invoke(*values)

    def warn_if_untracked(self, values: Sequence[Any]) -> None:
        """Warns that autograd or a tracer cannot follow an argument into the call."""
        for index, value in enumerate(values):
            place = find_place(value)
            if place.is_differentiated(value):
                loss = (
                    f"no gradient will reach argument {index}, since a compiled"
                    " function has no derivative; detach it, or call under"
                    " torch.no_grad()"
                )
            elif place.is_traced(value):
                loss = (
                    f"PyTorch cannot follow argument {index} into a compiled function,"
                    " so a trace would hold the result as a constant"
                )
            else:
                continue
            warnings.warn(f"{self.name}: {loss}", Remark, stacklevel=3)

    def invoke(self, *values: Any) -> Any:
        if len(values) != len(self.arguments):
            raise Error(
                f"{self.name} takes {len(self.arguments)} arguments,"
                f" but got {len(values)}"
            )
        arrays = []
        for index, value in enumerate(values):
            try:
                arrays += self.lend(index, value)
            except Error as error:
                raise Error(f"{self.name}: argument {index}: {error}") from None
        places = (find_place(x) for x in values if hasattr(x, "__dlpack__"))
        place = next((p for p in places if (p.device >= 0) == self.on_device), None)
        place = place or (Cuda() if self.on_device else HOST)
        deliveries = [
            d for kind in self.results for d in self.list_deliveries(kind, place)
        ]
        outputs = iter(
            self.module.invoke(self.name, arrays, deliveries, place.delivery)
        )
        results = tuple(self.take(kind, outputs, place) for kind in self.results)
        return results if len(results) > 1 else next(iter(results), None)


class Module:
    """A compiled MLIR module, as `compile` returns it.

    `module(*arguments)` calls `main`, and `module["name"](*arguments)` calls another
    public function. Arguments are arrays, numbers and `QuantizedTensor`s. A call
    returns None, one result, or a tuple of results.

    Args:
        functions: The public functions, by name.
    """

    def __init__(self, functions: dict[str, Function]) -> None:
        self.functions = functions

    def __getitem__(self, name: str) -> Function:
        if name not in self.functions:
            raise Error(
                f"no public function '{name}';"
                f" there are {', '.join(self.functions) or 'none'}"
            )
        return self.functions[name]

    def __call__(self, *values: Any) -> Any:
        main = self["main"]
        main.warn_if_untracked(values)
        return main.invoke(*values)


def compile(
    source: Source,
    target: str = "cpu",
    *,
    quantize: str | None = None,
    weights: str | os.PathLike[str] | None = None,
) -> Module:
    """Compiles an MLIR module, so that Python can call its public functions.

    Args:
        source: The module, as MLIR text, bytecode or a `Path`. A `str` is always
            MLIR text, never a file name.
        target: "cpu", "cuda" for the current GPU, a chip such as "sm_90", or
            "reference" for the scalar loops that kernels are checked against.
        quantize: Options for `--fpq-quantize`, such as "weights=mxfp4", which then
            runs first. By default, the pass does not run.
        weights: The path of a checkpoint with the weights that the module names but
            does not contain, as in the output of `fpq export`.

    Returns:
        A `Module`.
    """
    text, target = read(source), Cuda().target if target == "cuda" else target
    path = None if weights is None else os.path.abspath(weights)
    return share(
        (text, target, quantize, path), lambda: build(text, target, quantize, weights)
    )


def build(
    text: bytes,
    target: str,
    quantize: str | None,
    weights: str | os.PathLike[str] | None,
) -> Module:
    module = _native.Module(text)
    declarations = module.get_public_functions()
    if weights is None and quantize is None and len(text) <= _objects.MAX_SOURCE_BYTES:
        module, remarks = _objects.compile_cached(text, target)
    else:
        if weights is not None:
            module.bind_weights(os.fspath(weights))
        if quantize is not None:
            module.run(f"fpq-quantize{{{quantize}}}")
        _objects.attach_plans(module, _objects.read_plans(target))
        module.compile(target, None)
        remarks = module.get_remarks()
    _objects.report(remarks)
    on_device = target.startswith("sm")
    return Module({d[0]: Function(module, on_device, *d) for d in declarations})
