"""The tensor subclass that holds a quantized weight.

A `Weight` is a strided view of the floats that its storage stands for. The storage
holds one of three things:

- `Encoded` matrices, which is the usual case;
- floats, once an op has written values that the codes cannot hold;
- a `Shard` of the encoded bytes, under FSDP2.
"""

from . import functions as functions
from . import operators as operators
from . import sharding as sharding
from .encoded import Encoded
from .matrix import Matrix
from .tensor import Weight

__all__ = ["Encoded", "Matrix", "Weight"]
