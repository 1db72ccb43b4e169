"""The levels of `logging`, and its handlers that write to a file or a standard stream."""

from __future__ import annotations

import logging
import os
import sys
from typing import Any


def _where(handler: logging.Handler) -> tuple[str, str | None] | None:
    if isinstance(handler, logging.FileHandler):
        return handler.baseFilename, handler.encoding
    if type(handler) is logging.StreamHandler and handler.stream in (sys.stdout, sys.stderr):
        return "stdout" if handler.stream is sys.stdout else "stderr", None
    return None


def _loggers() -> list[logging.Logger]:
    return [logging.root, *(one for one in logging.root.manager.loggerDict.values() if type(one) is logging.Logger)]


def get_state() -> dict[str, Any]:
    return {
        logger.name: (
            logger.level,
            logger.propagate,
            [
                (where, handler.level, handler.formatter if type(handler.formatter) is logging.Formatter else None)
                for handler in logger.handlers
                if (where := _where(handler)) is not None
            ],
        )
        for logger in _loggers()
        if (logger.level or logger.handlers) and not logger.name.startswith(("IPKernelApp", "traitlets", "tornado"))
    }


def set_state(state: dict[str, Any]) -> None:
    for name, (level, propagate, handlers) in state.items():
        logger = logging.getLogger(name)
        logger.setLevel(level)
        logger.propagate = propagate
        present = [_where(handler) for handler in logger.handlers]
        for (place, encoding), own_level, formatter in handlers:
            if place in (found[0] for found in present if found is not None):
                continue
            handler: logging.Handler
            if place in ("stdout", "stderr"):
                handler = logging.StreamHandler(getattr(sys, place))
            else:
                handler = logging.FileHandler(place, encoding=encoding, delay=True)
            handler.setLevel(own_level)
            handler.setFormatter(formatter)
            logger.addHandler(handler)


def skip_others_lines() -> None:
    """A handler that does not append would write over what the cell has logged."""
    for logger in _loggers():
        for handler in logger.handlers:
            if isinstance(handler, logging.FileHandler) and handler.stream is not None and handler.stream.seekable():
                handler.stream.seek(0, os.SEEK_END)
