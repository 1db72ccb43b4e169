"""What the two sides tell each other. Each comes first in its parcel, and holds plain data only."""

from __future__ import annotations

from typing import TypedDict


class Request(TypedDict):
    """Followed by the variables, the settings and the submodules' names."""

    python: str
    file: str
    future_flags: int
    sources: dict[str, tuple[str, list[str]]]  # each cell's name and lines, by its file
    path: list[str]
    argv: list[str]
    names: list[str]
    display_mark: str


class Answer(TypedDict):
    """Followed by the definitions, the patches, the other variables, the settings, the cell's value and its error."""

    path: list[str] | None
    folder: str | None
    environment: dict[str, str | None]
    submodules: list[str]
    definitions: list[str]
    patch_count: int
    names: list[str]
    deleted: list[str]
    traceback: list[str] | None
