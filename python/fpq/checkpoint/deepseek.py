"""FP8 as DeepSeek and Transformers store it: in tiles, or with one scale."""

from collections.abc import Iterator

from .._activations import Activations
from .._config import Config
from .._scheme import Scheme
from .._types import NARROW
from .entries import Arrays, Entry, assemble, get_scale_type

FP8 = {
    dtype: name for name, dtype in NARROW.items() if name.startswith(("f8E4", "f8E5"))
}


def read(arrays: Arrays, config: Config) -> Iterator[Entry]:
    tile = (
        config.require_sizes("weight_block_size")
        if config.fields.get("weight_block_size")
        else (128, 128)
    )
    # Despite its name, the first is a multiplier.
    for stem, scales in arrays.find("_scale_inv", "_scale"):
        if not stem.endswith(("weight", "_proj")) or (
            stem not in arrays.left and not stem.endswith("weight")
        ):
            arrays.left[scales.name] = scales
            continue
        codes = arrays.take(stem, scales).expect(dtypes=tuple(FP8))
        is_tiled = scales.shape not in ((), (1,))
        is_e8m0 = scales.dtype.itemsize == 1
        scale_type = "f8E8M0FNU" if is_e8m0 else get_scale_type(scales)
        block = list(tile) if is_tiled else "[*, *]"
        with codes.blamed():
            scheme = Scheme(
                f"<{FP8[codes.dtype]}, block = {block}, scale = {scale_type}>"
            )
        layer = stem.removesuffix("weight")
        static = arrays.take_number(f"{layer}input_scale") or arrays.take_number(
            f"{layer}activation_scale"
        )
        if static or not is_tiled:
            activations = Activations("fp8_tensor", scale=static)
        elif config.get("scale_fmt", str) == "ue8m0":
            activations = Activations(
                f"<f8E4M3FN, block = [{tile[-1]}], scale = f8E8M0FNU>", "rceil"
            )
        else:
            activations = Activations(f"<f8E4M3FN, block = [{tile[-1]}], scale = f32>")
        yield assemble(
            stem, scheme, codes.shape, [codes, scales], activations=activations
        )
