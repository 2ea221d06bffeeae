"""Counterbalanced orders."""

from collections.abc import Sequence
from typing import TypeVar

Item = TypeVar("Item")


def balanced_order(items: Sequence[Item], index: int) -> list[Item]:
    """Row `index` of a Williams design.

    Over n rows (2n if n is odd), each item takes each place, and follows each other item, equally often.
    """
    count = len(items)
    first_row = [(place + 1) // 2 if place % 2 else -(place // 2) for place in range(count)]
    row = [items[(start + index) % count] for start in first_row]
    return row[::-1] if count % 2 and index // count % 2 else row
