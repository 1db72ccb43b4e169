"""What the two sides tell each other. Each holds plain data only."""

from __future__ import annotations

from typing import TypedDict

from laptime._isolate.module_state import Path


class Request(TypedDict):
    """Followed by the variables, the modules' state, the settings and an `Afterword`."""

    python: str
    file: str
    future_flags: int
    sources: dict[str, tuple[str, list[str]]]  # each cell's name and lines, by its file
    path: list[str]
    argv: list[str]
    names: list[str]
    own_modules: list[str]
    state_paths: list[Path]
    display_mark: str


class Afterword(TypedDict):
    """What the notebook knows only once all is pickled."""

    submodules: list[str]
    lacks: dict[Path, list[str]]  # what could not be pickled of each value in a module
    names_reached: set[str]  # by the cell, and by the functions that it may call


class Answer(TypedDict):
    """Followed by the definitions, the patches, the other variables, the modules' state, the settings, the cell's
    value, its error, and what could not be pickled of each value in a module."""

    path: list[str] | None
    folder: str | None
    environment: dict[str, str | None]
    submodules: list[str]
    definitions: list[str]
    patch_count: int
    names: list[str]
    deleted: list[str]
    state_paths: list[Path]
    deleted_paths: list[Path]
    traceback: list[str] | None
