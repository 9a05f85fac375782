# SPDX-License-Identifier: Apache-2.0
"""Run clients side by side, since they spend their time waiting."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_parallel(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Like map, with a thread for each item. Raises the first item's failure."""
    work = list(items)
    with ThreadPoolExecutor(len(work)) as pool:
        return list(pool.map(function, work))
