"""Checks arguments, so that a mistake is named before the extension module sees it."""

import operator
from collections.abc import Iterable
from numbers import Real
from os import PathLike
from typing import SupportsIndex, TypeVar

from unisono._error import Error

T = TypeVar("T")

LARGEST = 2**64 - 1


def integer(name: str, number: SupportsIndex) -> int:
    """Also takes NumPy's integers."""
    try:
        return operator.index(number)
    except TypeError:
        hint = "; `//` divides to one" if isinstance(number, float) else ""
        raise Error(f"`{name}` is {number!r}, which is no integer{hint}") from None


def natural(name: str, number: SupportsIndex, most: int = LARGEST) -> int:
    whole = integer(name, number)
    if not 0 <= whole <= most:
        raise Error(f"`{name}` is {whole}, which is {'negative' if whole < 0 else 'too large'}")
    return whole


def optional_natural(name: str, number: SupportsIndex | None, most: int = LARGEST) -> int | None:
    return None if number is None else natural(name, number, most)


def check_natural(**numbers: SupportsIndex) -> None:
    for name, number in numbers.items():
        natural(name, number)


def check_text(**texts: object) -> None:
    for name, text in texts.items():
        if not isinstance(text, str):
            raise Error(f"`{name}` is {text!r}, which is no string")


def check_optional_text(**texts: object) -> None:
    check_text(**{name: text for name, text in texts.items() if text is not None})


def check_optional_real(**numbers: object) -> None:
    for name, number in numbers.items():
        if number is not None and not isinstance(number, Real):
            raise Error(f"`{name}` is {number!r}, which is no number")


def check_path(**paths: object) -> None:
    for name, path in paths.items():
        if not isinstance(path, str | PathLike):
            raise Error(f"`{name}` is {path!r}, which is no path")


def naturals(name: str, numbers: Iterable[SupportsIndex], what: str) -> list[int]:
    return [natural(f"{name}[{at}]", it) for at, it in enumerate(listed(name, numbers, what))]


def listed(name: str, items: Iterable[T], what: str) -> list[T]:
    """A set's order may differ from one process to the next, and all ranks need the same."""
    if isinstance(items, set | frozenset):
        raise Error(f"`{name}` is a set, which has no order; give a list of {what}")
    try:
        each = iter(items)
    except TypeError:
        raise Error(f"`{name}` is {items!r}, but must be a list of {what}") from None
    return list(each)


def pair(name: str, numbers: Iterable[SupportsIndex], what: str) -> tuple[int, int]:
    both = listed(name, numbers, what)
    if len(both) != 2:
        raise Error(f"`{name}` is {numbers!r}, but must be {what}")
    return natural(name, both[0]), natural(name, both[1])
