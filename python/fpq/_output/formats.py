"""Refuses an output whose name promises another format."""

from pathlib import Path
from typing import NamedTuple

from .._errors import Error

# Any other name may hold anything. lib/Support/Output/Outputs.cpp has the same list.
KNOWN_EXTENSIONS = (
    ".a .bc .bin .bz2 .c .ckpt .cpp .csv .cubin .dll .dylib .engine .exe "
    ".fatbin .ggml .gguf .gz .h .h5 .hdf5 .htm .html .jpg .json .keras .ll "
    ".mat .md .mlir .mlirbc .mlmodel .mlpackage .msgpack .npy .npz .o .onnx "
    ".parquet .pb .pdf .pickle .pkl .png .pt .pt2 .pte .pth .ptx .py .s "
    ".safetensors .so .svg .tar .tflite .tgz .toml .txt .vmfb .wasm .xml .xz "
    ".yaml .yml .zip .zst"
)


class FileFormat(NamedTuple):
    """What an output holds."""

    #: For errors, as in "it would hold JSON".
    description: str
    #: Those that suit it, the usual one first, with spaces between.
    extensions: str = ""


def verify_name(path: Path, format: FileFormat) -> None:
    extension, suitable = path.suffix.lower(), format.extensions.split()
    if extension in KNOWN_EXTENSIONS.split() and extension not in suitable:
        advice = f"end it in {suitable[0]}" if suitable else "choose another name"
        raise Error(
            f"{path}: the name promises a {extension} file,"
            f" but it would hold {format.description}; {advice}"
        )
