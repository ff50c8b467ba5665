"""Shows that a long step is alive."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator


@contextlib.contextmanager
def step(title: str) -> Iterator[None]:
    """Prints `title`, a dot every two seconds, and then the time taken."""
    done = threading.Event()

    def tick() -> None:
        while not done.wait(2):
            print(".", end="", file=sys.stderr, flush=True)

    print(f"{title} ...", end="", file=sys.stderr, flush=True)
    start = time.monotonic()
    threading.Thread(target=tick, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        print(f" {time.monotonic() - start:.1f} s", file=sys.stderr)
