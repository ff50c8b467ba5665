"""Each framework's arrays, on their way to the kernels and back."""

import functools
import sys
from typing import Any

import numpy as np

from . import _native
from ._errors import Error
from ._native import Delivery, Form
from ._types import BF16, ELEMENTS, Array, DType, Shape

DLPACK_CPU, DLPACK_CUDA, DLPACK_PINNED = 1, 2, 3


class DeviceArray:
    """An array on a CUDA device, which any library can import through DLPack.

    fpq returns one for a result on the GPU, unless the input is a PyTorch tensor.

    Args:
        source: The DLPack array that owns the memory.
    """

    def __init__(self, source: Any) -> None:
        self.source = source

    def __dlpack__(self, **options: Any) -> Any:
        # Stream 1 is the default one, on which fpq made the array.
        if options.pop("stream", None) not in (None, 1, -1):
            find_place(self).delivery.synchronize()
        return self.source.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, ordinal = self.source.__dlpack_device__()
        return kind, ordinal

    @property
    def shape(self) -> Shape:
        """The shape of the array."""
        return tuple(_native.describe(self.source)[0])

    @property
    def dtype(self) -> DType:
        """The element type, as a NumPy dtype."""
        return list(ELEMENTS.values())[_native.describe(self.source)[1]]

    def numpy(self) -> Array:
        """Copies the array to the host, and returns it as a NumPy array."""
        return find_place(self).download(self)


class Place:
    """NumPy on the host. The others override what differs."""

    target, device = "cpu", -1
    delivery = Delivery(Form.NUMPY, -1, 0)

    def adopt(self, x: Any) -> Any:
        """Returns `x` with a shape and a dtype, and no copy."""
        if isinstance(x, np.ndarray):
            return x
        is_only_dlpack = hasattr(x, "__dlpack__") and not hasattr(x, "__array__")
        return np.from_dlpack(x) if is_only_dlpack else np.asarray(x)

    def get_dtype(self, x: Any) -> DType:
        dtype: DType = x.dtype
        return dtype if dtype.isnative else dtype.newbyteorder()

    def convert(self, x: Any, dtype: DType) -> Any:
        return x.astype(dtype)

    def reshape(self, x: Any, shape: Shape) -> Any:
        return x.reshape(shape)

    def is_dense(self, x: Any) -> bool:
        """Returns whether the kernels can take `x` where it is."""
        return bool(x.flags.c_contiguous and x.flags.aligned and x.dtype.isnative)

    def is_differentiated(self, x: Any) -> bool:
        """Returns whether autograd follows what is computed from `x`."""
        return False

    def is_traced(self, x: Any) -> bool:
        """Returns whether a tracer or a transform has to see each op on `x`.

        It may then have no memory of its own.
        """
        return False

    def mark_updated(self, x: Any) -> None:
        """Tells autograd that a kernel writes to `x`."""

    def lend(self, x: Any) -> Any:
        """Returns what `_native` takes."""
        if not self.is_dense(x):
            x = np.array(x, self.get_dtype(x), order="C")
        elif type(x) is not np.ndarray:
            # A sealed array would export a copy of itself.
            x = np.asarray(x)
        return x.view(np.uint16) if x.dtype == BF16 else x

    def take(self, result: Any) -> Any:
        """Wraps what `_native` gives."""
        return result.view(BF16) if result.dtype == np.uint16 else result

    def call(
        self, kernel: _native.Module, arguments: list[Any], results: int = 1
    ) -> list[Any]:
        """Calls `main` on what has been lent."""
        return kernel.invoke(
            "main", arguments, [self.delivery] * results, self.delivery
        )

    def download(self, x: Any) -> Array:
        array: Array = self.adopt(x)
        return array

    def upload(self, array: Array) -> Any:
        return array


HOST = Place()


def get_chip(ordinal: int | None) -> tuple[int, str]:
    current, capability = _native.get_device()
    if ordinal not in (None, current):
        raise Error(f"an array is on GPU {ordinal}, but the current one is {current}")
    return current, f"sm_{capability}"


class Cuda(Place):
    """Any other library's arrays on the current GPU, on its default stream."""

    def __init__(self, ordinal: int | None = None) -> None:
        self.device, self.target = get_chip(ordinal)
        self.delivery = Delivery(Form.DLPACK, self.device, 0)

    def adopt(self, x: Any) -> Any:
        return x if isinstance(x, DeviceArray) else DeviceArray(x)

    def convert(self, x: Any, dtype: DType) -> Any:
        raise Error(f"expected an array of {dtype} on the GPU, but got {x.dtype}")

    def reshape(self, x: Any, shape: Shape) -> Any:
        return DeviceArray(self.delivery.reshape(x.source, shape))

    def is_dense(self, x: Any) -> bool:
        return _native.is_dense(x.source)

    def lend(self, x: Any) -> Any:
        return x.source

    def take(self, result: Any) -> Any:
        return DeviceArray(result)

    def download(self, x: Any) -> Array:
        array: Array = HOST.take(self.delivery.transfer(self.lend(self.adopt(x))))
        return array

    def upload(self, array: Array) -> Any:
        return self.take(self.delivery.transfer(HOST.lend(array)))


class Torch(Place):
    """PyTorch's tensors on the host."""

    delivery = Delivery(Form.CAPSULE, -1, 0)

    def __init__(self) -> None:
        self.torch = sys.modules["torch"]
        self.plain_types = self.torch.Tensor, self.torch.nn.Parameter

    def adopt(self, x: Any) -> Any:
        return x

    @staticmethod
    @functools.cache
    def name_dtype(dtype: Any) -> DType:
        return np.dtype(
            str(dtype).removeprefix("torch.").replace("float4_e2m1fn_x2", "uint8")
        )

    def get_dtype(self, x: Any) -> DType:
        return self.name_dtype(x.dtype)

    def convert(self, x: Any, dtype: DType) -> Any:
        return x.to(getattr(self.torch, dtype.name))

    def is_dense(self, x: Any) -> bool:
        # A subclass may only wrap other tensors, and have no memory of its own.
        if type(x) not in self.plain_types:
            return False
        # A tensor that is mapped from a file may start at any byte.
        return x.is_contiguous() and not x.is_neg() and not x.data_ptr() % x.itemsize

    def is_differentiated(self, x: Any) -> bool:
        if x.requires_grad and self.torch.is_grad_enabled():
            return True
        forward_ad = self.torch.autograd.forward_ad
        # Outside a dual level there are no tangents, and looking for one is slow.
        return (
            forward_ad._current_level >= 0
            and forward_ad.unpack_dual(x).tangent is not None
        )

    def is_traced(self, x: Any) -> bool:
        torch = self.torch
        return bool(
            type(x) not in self.plain_types
            or torch._C._are_functorch_transforms_active()
            or torch.utils._python_dispatch.is_in_torch_dispatch_mode()
            or torch._C._is_tracing()
        )

    def mark_updated(self, x: Any) -> None:
        self.torch.autograd.graph.increment_version(x)

    def lend(self, x: Any) -> Any:
        if not self.is_dense(x):
            dense = self.torch.empty(x.shape, dtype=x.dtype, device=x.device)
            x = dense.copy_(x.detach())
        return self.torch.to_dlpack(x)

    def take(self, result: Any) -> Any:
        # The public function first looks for all that a capsule is not.
        return self.torch._C._from_dlpack(result)

    def download(self, x: Any) -> Array:
        bits = getattr(self.torch, f"int{8 * x.dtype.itemsize}")
        # `numpy()` would forbid resizing the storage, which is how FSDP2 frees it.
        array: Array = np.from_dlpack(x.detach().cpu().resolve_neg().view(bits))
        return array.view(self.get_dtype(x))

    def upload(self, array: Array) -> Any:
        # PyTorch has no tensors that are read-only.
        bits = np.require(array, requirements=["C", "A", "W"]).view(
            f"i{array.itemsize}"
        )
        return self.torch.from_numpy(bits).view(getattr(self.torch, array.dtype.name))


class TorchMemory:
    """PyTorch's allocator, in whose pools its CUDA graphs need every result."""

    def __init__(self, device: Any) -> None:
        self.torch, self.device = sys.modules["torch"], device

    def allocate(self, size: int) -> tuple[int, Any]:
        """Returns the address of `size` bytes, and what keeps them."""
        storage = self.torch.UntypedStorage(size, device=self.device)
        return storage.data_ptr(), storage

    def view(self, storage: Any, offset: int, shape: list[int], element: int) -> Any:
        """Returns the tensor at byte `offset`. To autograd it is no view."""
        dtype = getattr(self.torch, list(ELEMENTS.values())[element].name)
        tensor = self.torch.empty(0, dtype=dtype, device=self.device)
        return tensor.set_(storage, offset // dtype.itemsize, shape)


class TorchCuda(Torch):
    """PyTorch's tensors on a GPU, on its current stream."""

    def __init__(self, device: Any) -> None:
        super().__init__()
        stream = self.torch.cuda.current_stream(device)
        self.device, self.target = get_chip(stream.device_index)
        self.delivery = Delivery(Form.CAPSULE, self.device, stream.cuda_stream)
        self.delivery.memory = TorchMemory(stream.device)

    def take(self, result: Any) -> Any:
        return result if isinstance(result, self.torch.Tensor) else super().take(result)

    def is_dense(self, x: Any) -> bool:
        return super().is_dense(x) and x.data_ptr() % 16 == 0

    def upload(self, array: Array) -> Any:
        return super().upload(array).to(f"cuda:{self.device}")


get_torch_host = functools.cache(Torch)


def find_place(x: Any) -> Place:
    if isinstance(x, np.ndarray) or not hasattr(x, "__dlpack_device__"):
        return HOST
    torch = sys.modules.get("torch")
    if torch and isinstance(x, torch.Tensor):
        if x.is_cpu or x.is_cuda:
            return get_torch_host() if x.is_cpu else TorchCuda(x.device)
        raise Error(f"fpq runs on the CPU and on CUDA, but a tensor is on {x.device}")
    kind, ordinal = x.__dlpack_device__()
    if kind not in (DLPACK_CPU, DLPACK_PINNED, DLPACK_CUDA):
        raise Error(f"fpq runs on the CPU and on CUDA, not on DLPack's device {kind}")
    return Cuda(ordinal) if kind == DLPACK_CUDA else HOST


def to_numpy(x: Any) -> Array:
    """Shares the memory of an array on the host, and downloads any other."""
    return find_place(x).download(x)


def to_device(x: Any) -> DeviceArray:
    """Copies an array to the current GPU, and returns it as a `DeviceArray`.

    Args:
        x: A NumPy array, a PyTorch tensor or any other DLPack array.
    """
    array: DeviceArray = Cuda().upload(to_numpy(x))
    return array
