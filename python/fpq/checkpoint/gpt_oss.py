"""gpt-oss's MXFP4 experts, under OpenAI's names or Transformers'."""

from collections.abc import Iterator

from .._config import Config
from .._scheme import Scheme
from .._types import BYTE, Array
from .entries import Arrays, Entry, assemble


def join_blocks(blocks: Array, scales: Array) -> list[Array]:
    return [blocks.reshape(*scales.shape[:-1], scales.shape[-1] * 16), scales]


def read(arrays: Arrays, config: Config) -> Iterator[Entry]:
    for stem, blocks in arrays.find("_blocks", ".blocks"):
        scales = arrays.take(blocks.name.removesuffix("blocks") + "scales", blocks)
        if len(blocks.shape) < 3:
            raise blocks.complain(
                f"has the shape {blocks.shape}, where rows of blocks would fit"
            )
        *rows, count, _ = blocks.shape
        blocks.expect((*rows, count, 16), dtypes=(BYTE,))
        scales.expect((*rows, count), dtypes=(BYTE,))
        yield assemble(
            stem,
            Scheme("mxfp4"),
            (*rows, 32 * count),
            [blocks, scales],
            join_blocks,
            transposed=blocks.name.endswith("_blocks"),
        )
