"""Configuration files, with errors that name the file and the key."""

import dataclasses
import json
from pathlib import Path
from typing import Any, TypeVar

from ._errors import Error
from ._types import Shape

T = TypeVar("T")
MAX_FILE_BYTES = 100_000_000


@dataclasses.dataclass
class Config:
    """A JSON object, and where it came from."""

    place: str
    fields: dict[str, Any]

    @classmethod
    def load(cls, path: Path) -> "Config":
        if path.stat().st_size > MAX_FILE_BYTES:
            raise Error(f"{path}: is larger than the limit of {MAX_FILE_BYTES} bytes")
        return cls.parse(str(path), path.read_bytes())

    @classmethod
    def parse(cls, place: str, text: bytes | str) -> "Config":
        def refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            fields: dict[str, Any] = {}
            for key, value in pairs:
                if fields.setdefault(key, value) is not value and fields[key] != value:
                    raise ValueError(f"'{key}' has two values")
            return fields

        try:
            fields = json.loads(text, object_pairs_hook=refuse_repeats)
        except (ValueError, RecursionError) as error:
            raise Error(f"{place}: is no valid JSON: {error}") from None
        if not isinstance(fields, dict):
            raise Error(f"{place}: expected a JSON object")
        return cls(place, fields)

    def complain(self, fault: str) -> Error:
        return Error(f"{self.place}: {fault}")

    def get(self, key: str, kind: type[T]) -> T | None:
        value: Any = self.fields.get(key)
        if kind in (int, float) and type(value) in (int, float) and value % 1 == 0:
            if abs(value) > 1e300:
                raise self.complain(f"'{key}' is too large")
            value = (int if kind is int else float)(value)
        if value is not None and type(value) is not kind:
            raise self.complain(
                f"'{key}' must be of type {kind.__name__}, but is {value!r}"
            )
        result: T | None = value
        return result

    def require(self, key: str, kind: type[T]) -> T:
        if (value := self.get(key, kind)) is None:
            raise self.complain(f"'{key}' is missing")
        return value

    def get_section(self, key: str) -> "Config":
        return Config(self.place, self.get(key, dict) or {})

    def require_sizes(self, key: str) -> Shape:
        sizes = self.require(key, list)
        if not all(
            type(size) in (int, float) and size >= 0 and size % 1 == 0 for size in sizes
        ):
            raise self.complain(f"'{key}' must be a list of sizes, but is {sizes!r}")
        return tuple(map(int, sizes))
