"""The class `Weight`. Its ops are in the files beside this one."""

import dataclasses
import hashlib
import warnings
from collections.abc import Callable
from typing import Any, SupportsIndex

import torch
from torch import Tensor

from ..._activations import Activations
from ..._errors import Error, Remark
from ..._operators.launch import ELEMENTS
from ..._scheme import Scheme
from ..._tensor import QuantizedTensor
from . import pickling
from .encoded import Encoded, View
from .matrix import Matrix
from .shard import Shard

Contents = Encoded | Shard | Tensor
#: Returns NotImplemented to pass a call on.
Handler = Callable[..., Any]
#: For `__torch_function__`, which is above autograd.
FUNCTIONS: dict[Any, Handler] = {}
#: For `__torch_dispatch__`. The key None takes the operator too, and any that is left.
OPERATORS: dict[Any, Handler] = {}


@dataclasses.dataclass(eq=False)
class Storage:
    """What a weight shares with its views, so that each sees a write."""

    contents: Contents


class Weight(Tensor):
    """A quantized weight, which is a parameter of the model's own layer.

    It has the shape and the type of the floats that it replaces. Linear layers,
    experts and embeddings run on fpq's kernels, and any other function of PyTorch's
    sees the decoded values.

    Args:
        q: The codes, as [N, K] or as experts [E, N, K].
        activations: How each input is quantized, if it is.
        dtype: The type of the inputs and results.
        device: Where to keep it.
        transposed: Whether the layer holds its weight as [..., K, N].
        requires_grad: Whether it is to be trained, which turns it into floats.
    """

    shared: Storage
    window: View
    #: The same as `dtype`, which takes a microsecond to ask a subclass for.
    element: torch.dtype
    lent: tuple[Encoded, Tensor] | None = None

    @staticmethod
    def __new__(
        cls: type["Weight"],
        q: "QuantizedTensor | Weight",
        activations: Activations | None = None,
        dtype: torch.dtype = torch.float32,
        device: torch.device | str = "cpu",
        *,
        transposed: bool = False,
        requires_grad: bool = False,
    ) -> "Weight":
        if isinstance(q, Weight):
            weight = q.show(q.window)
        else:
            encoded = Encoded((Matrix.create(q, activations),), transposed)
            weight = cls.wrap(encoded.pack(dtype, torch.device(device)), dtype)
        weight.requires_grad = requires_grad
        return weight.as_parameter()

    def __init__(self, *arguments: Any, **options: Any) -> None:
        pass

    @classmethod
    def wrap(
        cls,
        contents: Contents | Storage,
        dtype: torch.dtype,
        window: View | None = None,
    ) -> "Weight":
        """Returns a weight over existing contents, with no copy.

        Args:
            contents: Codes, a shard of them, floats, or another weight's storage.
            dtype: The type of the inputs and results.
            window: The elements that it shows, by default all.
        """
        shared = contents if isinstance(contents, Storage) else Storage(contents)
        match shared.contents:
            case Encoded() as encoded:
                window, device = window or encoded.whole, encoded.tensors[0].device
            case Shard() as shard:
                window, device = window or View.whole(shard.shape), shard.rows.device
            case floats:
                window, device = window or View.of(floats), floats.device
        weight: Weight = Tensor._make_wrapper_subclass(
            cls, *window, dtype=dtype, device=device
        )
        # C++ that went around the dispatcher would otherwise read a null pointer.
        torch._C._set_throw_on_mutable_data_ptr(weight)
        weight.shared, weight.window, weight.element = shared, window, dtype
        return weight

    def show(self, window: View) -> "Weight":
        """Returns another view of the same storage.

        Args:
            window: The view's sizes, strides and offset.
        """
        with torch.inference_mode(self.is_inference()):
            return Weight.wrap(self.shared, self.element, window)

    def as_parameter(self) -> "Weight":
        """Marks it as `nn.Parameter` does a subclass, and returns it."""
        self._is_param = True
        return self

    def get_encoded(self) -> Encoded | None:
        """Returns exactly the elements that it shows, if they are quantized."""
        contents = self.shared.contents
        if not isinstance(contents, Encoded):
            return None
        encoded = contents.take(self.window)
        return encoded if encoded and encoded.whole.size == self.window.size else None

    def get_matrix(self) -> Matrix:
        """Returns the first piece of its storage, which says how it is stored."""
        contents = self.shared.contents
        if isinstance(contents, Tensor):
            raise Error("the weight has been written to, and now holds floats")
        encoded = contents.skeleton if isinstance(contents, Shard) else contents
        return encoded.pieces[0]

    @property
    def scheme(self) -> Scheme:
        """How its values are stored."""
        return self.get_matrix().scheme

    @property
    def activations(self) -> Activations | None:
        """How its inputs are quantized, if they are."""
        return self.get_matrix().activations

    def decode_storage(self) -> Tensor:
        """Returns all floats of the storage, which are its own if it holds floats."""
        match self.shared.contents:
            case Encoded() as encoded if self.element in ELEMENTS:
                return encoded.decode(self.element)
            case Shard() as shard if shard.is_blank or shard.origin is not None:
                floats = shard.rows.new_zeros(shard.shape, dtype=self.element)
                if shard.origin is not None:
                    floats[: len(shard.origin)] = shard.origin
                self.shared.contents = floats
                return floats
            case Tensor() as floats:
                return floats
        raise Error(
            "a shard of a quantized weight has no values of its own;"
            " gather it with full_tensor(), or use the model before fully_shard"
        )

    def dequantize(self) -> Tensor:
        """Returns its values as a new plain tensor, of its shape and type."""
        values = self.decode_storage().as_strided(*self.window)
        is_copy = isinstance(contents := self.shared.contents, Encoded)
        if is_copy and self.window == contents.whole:  # type: ignore[union-attr]
            return values
        return values.clone(memory_format=torch.contiguous_format)

    def list_tensors(self) -> list[Tensor]:
        """Returns the plain tensors that hold its storage."""
        contents = self.shared.contents
        if isinstance(contents, Encoded):
            return contents.tensors
        return [contents.rows if isinstance(contents, Shard) else contents]

    @property
    def nbytes(self) -> int:  # type: ignore[override]
        """The size in bytes of its codes and scales, as they are stored."""
        return sum(tensor.nbytes for tensor in self.list_tensors())

    def element_size(self) -> float:  # type: ignore[override]
        """A fraction, since libraries count memory as `numel() * element_size()`."""
        return self.nbytes / max(self.numel(), 1)

    @property
    def data(self) -> Tensor:
        return self.show(self.window)

    @data.setter
    def data(self, value: Tensor) -> None:
        if not isinstance(value, Weight):
            self.warn_of_floats()
            value = Weight.wrap(value.detach(), value.dtype)
        with torch._C.DisableTorchFunctionSubclass():
            Tensor.data.__set__(self, value)  # type: ignore[attr-defined]
        self.shared, self.window = value.shared, value.window
        self.element = value.element

    def share_memory_(self) -> "Weight":
        for tensor in self.list_tensors():
            tensor.share_memory_()
        return self

    def tolist(self) -> Any:
        return self.dequantize().tolist()

    def numpy(self, *, force: bool = False) -> Any:
        return self.dequantize().numpy(force=force)

    def __dlpack__(self, **options: Any) -> Any:
        return self.dequantize().__dlpack__(**options)

    def warn_of_floats(self) -> None:
        """Says that its codes are about to be replaced by floats, if it has any."""
        if not isinstance(self.shared.contents, Tensor):
            warnings.warn(
                f"a weight in {self.scheme} was written to, and now holds the exact"
                " result in floats; fpq.torch.quantize_ rounds it again",
                Remark,
                stacklevel=1,
            )

    def lend_floats(self) -> Tensor | None:
        """Returns floats for a library that reads a state dict's memory directly.

        The safetensors library does. They live as long as this view, so a parameter
        lends none.
        """
        contents = self.shared.contents
        if isinstance(contents, Tensor):
            return contents.as_strided(*self.window)
        if (
            "_is_param" in vars(self)
            or isinstance(contents, Shard)
            or contents.is_traced
        ):
            return None
        if self.lent is None or self.lent[0] is not contents:
            warnings.warn(
                "quantized weights are decoded for a library that reads their memory,"
                " and so are saved as floats; fpq.torch.save keeps their codes",
                Remark,
                stacklevel=1,
            )
            self.lent = contents, self.dequantize()
        return self.lent[1]

    def untyped_storage(self) -> torch.UntypedStorage:
        """Returns that of `lend_floats`, or else one that cannot be read."""
        floats = self.lend_floats()
        return Tensor.untyped_storage(self if floats is None else floats)

    def _typed_storage(self) -> Any:
        # Distributed checkpoints ask this only for its size.
        storage = Tensor.untyped_storage(self)
        return torch.TypedStorage(
            wrap_storage=storage, dtype=self.element, _internal=True
        )

    def data_ptr(self) -> int:
        """Returns that of `lend_floats`, or else one by which to tell tied weights."""
        floats = self.lend_floats()
        return (self.list_tensors()[0] if floats is None else floats).data_ptr()

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        fields = ["x".join(map(str, self.window.size)), str(self.element)]
        if not isinstance(self.shared.contents, Tensor):
            how = self.activations
            fields.append(f"{self.scheme} x {how.scheme}" if how else str(self.scheme))
        return f"Weight({', '.join(fields)}, {self.device})"

    def __deepcopy__(self, memo: dict[int, Any]) -> "Weight":
        copy: Weight = self.detach().clone()  # type: ignore[assignment]
        if not isinstance(copy, Weight):
            copy = Weight.wrap(copy, self.element)
        vars(copy).update(vars(self) | vars(copy))
        copy.requires_grad = self.requires_grad
        return copy

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Pickles the plain layout, since a packed one suits only one processor."""
        state = pickling.describe(self.shared.contents)
        place = self.element, torch.empty(0, device=self.device)
        return rebuild, (state, tuple(self.window), *place, "_is_param" in vars(self))

    def __tensor_flatten__(self) -> tuple[list[str], Any]:
        contents = self.shared.contents
        names = [f"inner_{index}" for index in range(len(self.list_tensors()))]
        skeleton = None if isinstance(contents, Tensor) else contents.skeleton
        return names, (skeleton, isinstance(contents, Shard), self.element, self.window)

    def _stable_hash_for_caching(self) -> str:
        """For the cache of `torch.compile`."""
        sizes = [tuple(tensor.shape) for tensor in self.list_tensors()]
        text = repr((self.__tensor_flatten__(), sizes, self.device))
        return hashlib.sha256(text.encode()).hexdigest()

    def __getattr__(self, name: str) -> Tensor:
        if not name.startswith("inner_"):
            raise AttributeError(f"'Weight' object has no attribute '{name}'")
        return self.list_tensors()[int(name.removeprefix("inner_"))]

    @staticmethod
    def __tensor_unflatten__(
        inner: dict[str, Tensor], context: Any, size: Any, stride: Any
    ) -> "Weight":
        skeleton, is_shard, dtype, window = context
        tensors = [inner[f"inner_{index}"] for index in range(len(inner))]
        contents: Contents = tensors[0]
        if skeleton:
            contents = (
                Shard(skeleton, tensors[0]) if is_shard else skeleton.fill(tensors)
            )
        return Weight.wrap(contents, dtype, View(size, stride, window.offset))

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        # An exported program holds the weight itself, so its ops must see that.
        if (handler := FUNCTIONS.get(function)) and not torch.compiler.is_exporting():
            result = handler(*args, **kwargs)
            if result is not NotImplemented:
                return result
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if handler := OPERATORS.get(operator):
            result = handler(*args, **kwargs)
            if result is not NotImplemented:
                return result
        return OPERATORS[None](operator, *args, **kwargs)

    def fsdp_pre_all_gather(
        self, mesh: Any, size: torch.Size, stride: Any, module: Any, policy: Any
    ) -> tuple[tuple[Any, ...], Encoded]:
        """FSDP2 gathers the bytes, and no floats."""
        from .sharding import prepare_gather

        return prepare_gather(self, size[0], mesh.size())

    def fsdp_post_all_gather(
        self,
        outputs: tuple[Tensor, ...],
        skeleton: Encoded,
        dtype: torch.dtype,
        *,
        out: Tensor | None = None,
    ) -> tuple["Weight", tuple[Tensor, ...]] | None:
        """The weight is a view of FSDP2's buffer, which each later gather refills."""
        if out is not None:
            return None
        return Weight.wrap(Shard(skeleton, outputs[0]).join(), dtype), ()


def rebuild(
    state: Any, window: Any, dtype: torch.dtype, place: Tensor, is_parameter: bool
) -> Weight:
    """Pickles name this function. `place` has followed any `map_location`."""
    contents = pickling.restore(state)
    if isinstance(contents, Encoded):
        contents = contents.pack(dtype, place.device)
    weight = Weight.wrap(contents, dtype, View(*window))
    return weight.as_parameter() if is_parameter else weight


torch.serialization.add_safe_globals([rebuild])
