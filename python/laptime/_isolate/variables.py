"""The user's variables in a namespace."""

from __future__ import annotations

import re
from typing import Any

from laptime._isolate.packing import Parcel
from laptime._isolate.parts import Absent
from laptime._session import say

_NOT_THE_USERS = re.compile(
    r"__(name|doc|package|loader|spec|builtins?|warningregistry|annotate|conditional_annotations)__|_{2,3}|_i{1,3}|_i\d+"
)


def variables_of(namespace: dict[str, Any], hidden: dict[str, Any]) -> dict[str, Any]:
    """`hidden` is what IPython has put there."""
    return {
        name: value
        for name, value in list(namespace.items())
        if isinstance(name, str)
        and not (name in hidden and hidden[name] is value)
        and not _NOT_THE_USERS.fullmatch(name)
    }


def tell_of_absent(predicate: str, labels: list[str], parcel: Parcel, first: int) -> None:
    """`labels` name the parcel's things from `first` on."""
    named: dict[str, None] = {}
    absent_ids: dict[int, str] = {}
    for index, label in enumerate(labels, first):
        thing, lacks = parcel.things[index], dict.fromkeys(parcel.absent[index])
        if lacks and (type(thing) is Absent or [type(thing).__name__] == list(lacks)):
            absent_ids[id(thing)] = next(iter(lacks))
        if id(thing) in absent_ids:
            named[f"{label} ({absent_ids[id(thing)]})"] = None
        elif lacks:
            named[f"part of {label} ({', '.join(lacks)})"] = None
    if named:
        say(f"{predicate}: {', '.join(named)}")
