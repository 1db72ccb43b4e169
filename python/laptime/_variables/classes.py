"""Looks at classes and objects past anything that the user has overridden, metaclasses included."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

bases_of: Callable[[type], tuple[type, ...]] = vars(type)["__mro__"].__get__
name_of: Callable[[type], str] = vars(type)["__name__"].__get__
members_of: Callable[[type], Mapping[str, Any]] = vars(type)["__dict__"].__get__


def module_of(cls: type) -> str:
    try:
        module = vars(type)["__module__"].__get__(cls)
    except AttributeError:
        return ""
    return module if type(module) is str else ""


def public_name(cls: type) -> str:
    """Such as "pandas.DataFrame", wherever in its package it is defined."""
    return f"{module_of(cls).partition('.')[0]}.{name_of(cls)}"


def base_named(value: object, name: str) -> Any:
    """In place of `isinstance`, which needs an import and reads `__class__`. None if it has no such base."""
    return next((base for base in reversed(bases_of(type(value))) if public_name(base) == name), None)


def field(base: type, name: str, value: object) -> Any:
    """As `base` defines it."""
    return getattr(base, name).__get__(value)
