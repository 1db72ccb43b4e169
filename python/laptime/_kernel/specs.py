"""Kernel specifications."""

from __future__ import annotations

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from ipykernel.kernelspec import get_kernel_dict
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager, NoSuchKernel

# Both stand in users' kernel.json files, so they must stay.
# Kernels load this module, so that a notebook's own %load_ext laptime finds nothing to remark on.
LOAD_EXTENSION = "--IPKernelApp.extra_extensions=laptime._notebook.extension"
_WRAPPER = "laptime._kernel.wrapper"

# Folders of kernels that %list_kernels has added.
extra_folders: list[str] = []


def spec_manager() -> KernelSpecManager:
    manager = KernelSpecManager()
    manager.kernel_dirs.extend(extra_folders)
    return manager


def find_wrappable(name: str) -> KernelSpec:
    manager = spec_manager()
    try:
        spec = manager.get_kernel_spec(name)
    except NoSuchKernel:
        names = ", ".join(sorted(manager.find_kernel_specs()))
        raise ValueError(f"there is no kernel '{name}'; the kernels are {names}") from None
    if _WRAPPER in spec.argv or LOAD_EXTENSION in spec.argv:
        raise ValueError(f"kernel {name} records already; use it as it is")
    return spec


def _wrapping(name: str, inner: KernelSpec) -> dict[str, Any]:
    folders = [f"--kernels={folder}" for folder in extra_folders]
    return {
        "argv": [sys.executable, "-P", "-m", _WRAPPER, "--wrap", name, *folders, "-f", "{connection_file}"],
        "display_name": f"{inner.display_name.replace(' (ipykernel)', ', wrapped')} (laptime)",
        "language": inner.language,
        # A signal would go to the whole process group.
        "interrupt_mode": "message",
        "metadata": {key: inner.metadata[key] for key in ("debugger", "supported_encryption") if key in inner.metadata},
    }


def install(wrap: str | None, name: str | None, prefix: str | None = None) -> dict[str, str]:
    inner = find_wrappable(wrap) if wrap else None
    name = (name or (f"laptime-{wrap}" if wrap else "laptime")).lower()
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]*", name):
        raise ValueError(f"'{name}' can't name a kernel; use letters, digits, dots, dashes and underscores")
    taken = spec_manager().get_all_specs().get(name)
    if taken and not {_WRAPPER, LOAD_EXTENSION} & set(taken["spec"]["argv"]):
        raise ValueError(f"a kernel named {name} exists already and is not laptime's; choose another name")
    if wrap and inner:
        spec = _wrapping(wrap, inner)
    else:
        spec = get_kernel_dict([LOAD_EXTENSION]) | {"display_name": "Python 3 (laptime)"}
        spec["argv"][0] = sys.executable
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "spec")
        folder.mkdir()
        logos = inner.resource_dir if inner else Path(sys.modules["ipykernel"].__path__[0], "resources")
        for logo in Path(logos).glob("logo-*"):
            shutil.copyfile(logo, folder / logo.name)
        (folder / "kernel.json").write_text(json.dumps(spec, indent=1))
        path = KernelSpecManager().install_kernel_spec(str(folder), name, user=prefix is None, prefix=prefix)
    return {"name": name, "display_name": spec["display_name"], "path": path}
