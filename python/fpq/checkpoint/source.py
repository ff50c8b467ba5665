"""Finds the files of a checkpoint, here or on the Hugging Face hub."""

import contextlib
import dataclasses
import glob
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .._config import Config
from .._errors import Error
from .._types import Array
from . import companions, licences
from .files import File, open_safetensors

WHOLE, INDEX = "model.safetensors", "model.safetensors.index.json"
# diffusers puts this before the names of its weights' files.
DIFFUSERS = "diffusion_pytorch_"
# What a model on the hub needs to run. `fetch_companions` brings the rest.
DOWNLOADS = ["*.json", "*.jinja", "*.model", "*.tiktoken", "*.txt", "*.md", "LICENSE*"]
PICKLES = {".bin", ".ckpt", ".pt", ".pth"}


@dataclasses.dataclass
class Folder:
    folder: Path
    #: The one file to read, if not all.
    file: Path | None = None
    #: Its name on the hub, if it came from there.
    repository: str = ""
    #: The files that have been read.
    opened: list[Path] = dataclasses.field(default_factory=list)

    def read_config(self, name: str) -> Config:
        path = self.folder / name
        if not path.exists():
            return Config(str(path), {})
        self.opened.append(path)
        return Config.load(path)

    def fetch_companions(self) -> None:
        """Downloads what a copy of the model needs, such as code and subfolders."""
        if not self.repository:
            return
        import huggingface_hub

        patterns = [*companions.TOKENIZER, *licences.PATTERNS]
        patterns += [f"{name}/*" for name in companions.SUBFOLDERS]
        asked: set[str] = set()
        # What arrives may name more files.
        while wanted := companions.list_wanted(self.folder) - asked:
            asked |= wanted
            for name in map(glob.escape, wanted):
                patterns += [name, f"{name}/*"]
            with asking_hub(self.repository):
                huggingface_hub.snapshot_download(
                    self.repository, revision=self.folder.name, allow_patterns=patterns
                )

    def list_names(self) -> list[str]:
        return sorted(path.name for path in self.folder.glob("[!.]*") if path.is_file())

    def open(self, name: str) -> File:
        self.opened.append(self.folder / name)
        return open_safetensors(self.folder / name)

    def open_files(self) -> list[File]:
        if self.file:
            return [self.open(self.file.name)]
        # As in Transformers, which may leave an old index beside it.
        names = self.list_names()
        is_diffusers = any(name.startswith(DIFFUSERS) for name in names)
        prefix = DIFFUSERS if is_diffusers and not {WHOLE, INDEX} & {*names} else ""
        if prefix + WHOLE in names:
            return [self.open(prefix + WHOLE)]
        if not (index := self.read_config(prefix + INDEX)).fields:
            shards = [name for name in names if name.endswith(".safetensors")]
            self.verify_unlisted(shards, names)
            return [*map(self.open, shards)]

        listing = index.require("weight_map", dict)
        for tensor, shard in listing.items():
            if shard not in names:
                raise index.complain(
                    f"the shard {shard} is missing, with tensor '{tensor}'"
                )
        files = {shard: self.open(shard) for shard in sorted(set(listing.values()))}
        present = {stored.name for file in files.values() for stored in file.arrays}
        if missing := listing.keys() - present:
            tensor = min(missing)
            raise Error(
                f"{files[listing[tensor]].name}: tensor '{tensor}' is missing,"
                f" though {INDEX} lists it"
            )
        return list(files.values())

    def verify_unlisted(self, shards: list[str], names: list[str]) -> None:
        if not shards:
            has_pickles = any(Path(name).suffix in PICKLES for name in names)
            advice = "; fpq unpickles nothing, so convert it to that"
            remark = advice if has_pickles else ""
            raise Error(f"{self.folder}: has no .safetensors file{remark}")
        if match := re.fullmatch(r"(.*-)(\d+)(-of-(\d+)\.safetensors)", shards[0]):
            for number in range(min(int(match[2]), 1), int(match[4]) + 1):
                name = f"{match[1]}{number:0{len(match[2])}}{match[3]}"
                if name not in shards:
                    raise Error(f"{self.folder}: the shard {name} is missing")


@contextlib.contextmanager
def asking_hub(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Its HTTP client's errors share no other base.
        cause = (str(error).strip() or repr(error)).splitlines()[0]
        raise Error(
            f"{name}: is no file or folder, and the Hugging Face hub failed: {cause}"
        ) from None


@dataclasses.dataclass
class Remote(Folder):
    """Has the configurations in its folder, and reads the rest by ranges."""

    def list_names(self) -> list[str]:
        import huggingface_hub

        with asking_hub(self.repository):
            names = huggingface_hub.list_repo_files(self.repository)
        return sorted(name for name in names if "/" not in name)

    def open(self, name: str) -> File:
        import huggingface_hub

        url = huggingface_hub.hf_hub_url(self.repository, name)
        token = huggingface_hub.get_token()
        authorization = {"Authorization": f"Bearer {token}"} if token else {}

        def read_bytes(offset: int, size: int) -> Array:
            headers = authorization | {"Range": f"bytes={offset}-{offset + size - 1}"}
            with asking_hub(self.repository):
                response = huggingface_hub.get_session().get(url, headers=headers)
                huggingface_hub.hf_raise_for_status(response)
            if len(response.content) != size:
                raise Error(f"{self.repository}/{name}: the hub sent no such range")
            return np.frombuffer(response.content, np.uint8, size)

        with asking_hub(self.repository):
            header = huggingface_hub.parse_safetensors_file_metadata(
                self.repository, name
            )
        file = File(
            f"{self.repository}/{name}", read_bytes, header.metadata, is_remote=True
        )
        start = 8 + int.from_bytes(read_bytes(0, 8).tobytes(), "little")
        for tensor, fields in header.tensors.items():
            offset = start + fields.data_offsets[0]
            file.add(tensor, fields.dtype, tuple(fields.shape), offset)
        return file


def find_on_hub(name: str, download: bool) -> Folder:
    import huggingface_hub

    with asking_hub(name):
        if name.count("/") > 1:
            owner, model, file = name.split("/", 2)
            path = Path(huggingface_hub.hf_hub_download(f"{owner}/{model}", file))
            return Folder(path.parent, path)
        patterns = (
            [*DOWNLOADS, "*.safetensors"] if download else ["*config.json", INDEX]
        )
        ignored = ["*/*", "consolidated*"]
        folder = huggingface_hub.snapshot_download(
            name, allow_patterns=patterns, ignore_patterns=ignored
        )
    return (Folder if download else Remote)(Path(folder), repository=name)


def find(name: str, download: bool) -> Folder:
    path = Path(name).expanduser()
    if not path.exists():
        is_path = "/" in name and Path(path.parts[0]).exists()
        is_file = "/" not in name and path.suffix in {".gguf", ".safetensors", *PICKLES}
        if is_path or is_file or not re.fullmatch(r"\w[\w./-]*", name):
            raise Error(f"{name}: no such file or folder")
        return find_on_hub(name, download)
    if path.suffix in PICKLES and path.is_file():
        raise Error(f"{name}: fpq unpickles nothing; convert it to safetensors")
    if not path.is_dir():
        return Folder(path.parent, None if path.suffix == ".json" else path)
    ggufs = list(path.glob("[!.]*.gguf"))
    is_one_gguf = len(ggufs) == 1 and not any(path.glob("*.safetensors"))
    return Folder(path, ggufs[0] if is_one_gguf else None)
