"""Whose code a file holds."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from IPython.core.interactiveshell import InteractiveShell


def library_folders() -> list[str]:
    installed = [folder for folder in sys.path if str(folder).endswith(("site-packages", "dist-packages"))]
    return [os.path.join(folder, "") for folder in (os.path.dirname(os.__file__), *installed)]


def cell_numbers(shell: InteractiveShell) -> dict[str, int]:
    """By IPython's made-up file names."""
    return dict(getattr(shell.compile, "_filename_map", {}))


def cells(known: set[tuple[str, int]]) -> Iterator[tuple[str, str, str]]:
    """IPython's made-up file name, the name and the code of each cell that is not yet in `known`, which it adds to."""
    get_shell = getattr(sys.modules.get("IPython"), "get_ipython", None)
    if (shell := get_shell and get_shell()) is None:
        return
    import linecache

    for file, number in cell_numbers(shell).items():
        if (file, number) not in known:
            known.add((file, number))
            yield file, f"In[{number}]", "".join(linecache.getlines(file))
