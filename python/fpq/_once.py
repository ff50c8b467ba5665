"""Computes a value once, however many threads ask for it at the same time."""

import contextlib
import functools
import os
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# The computations under way. `setdefault` is atomic, so there is no lock for a fork
# to leave held.
pending: dict[Hashable, Future[Any]] = {}
# A child has none of the threads that would finish them.
os.register_at_fork(after_in_child=pending.clear)


class AbandonedError(Exception):
    """The computing thread was interrupted, so a waiting one takes over."""


def share(key: Hashable, compute: Callable[[], T]) -> T:
    """Returns `compute()`, or waits for the thread that is computing `key`.

    The threads that wait get the same value or the same error. Neither is kept.
    """
    own: Future[T] = Future()
    while (first := pending.setdefault(key, own)) is not own:
        with contextlib.suppress(AbandonedError):
            value: T = first.result()
            return value
    try:
        try:
            value = compute()
        finally:
            pending.pop(key, None)
    except BaseException as error:
        own.set_exception(error if isinstance(error, Exception) else AbandonedError())
        raise
    own.set_result(value)
    return value


def fill_in(cache: dict[Any, T], key: Hashable, compute: Callable[[], T]) -> T:
    """Returns `cache[key]`, which one thread computes if it is missing."""

    def store() -> T:
        # Another thread may have finished since the caller looked.
        if key not in cache:
            cache[key] = compute()
        return cache[key]

    return share((id(cache), key), store)


def cache_once(function: Callable[[*Arguments], T]) -> Callable[[*Arguments], T]:
    """As `functools.cache`, in which each thread that misses would call `function`."""
    cache: dict[Hashable, T] = {}

    @functools.wraps(function)
    def call(*arguments: *Arguments) -> T:
        try:
            return cache[arguments]
        except KeyError:
            pass
        return fill_in(cache, arguments, functools.partial(function, *arguments))

    return call
