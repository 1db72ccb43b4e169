"""The magics of JUmPER's wrapper kernel."""

from __future__ import annotations

import os
import shlex

from IPython.core.magic import line_magic, magics_class

from laptime._notebook.arguments import MagicParser, short_errors
from laptime.jumper._state import JumperMagics


@magics_class
class WrapperMagics(JumperMagics):
    @line_magic
    @short_errors()
    def list_kernels(self, line: str) -> None:
        from laptime._kernel import specs

        specs.extra_folders += [os.path.abspath(os.path.expanduser(folder)) for folder in shlex.split(line)]
        for name, found in sorted(specs.spec_manager().get_all_specs().items()):
            print(f"{name}: {found['spec']['display_name']} ({found['spec']['language']})")

    @line_magic
    @short_errors()
    def wrap_kernel(self, line: str) -> None:
        from laptime._kernel import specs

        parser = MagicParser("%wrap_kernel")
        parser.add_argument("name")
        parser.add_argument("--save", metavar="NEW")
        options = parser.parse_line(line)
        switch = self.state.notebook.wrap_kernel
        if options.save or switch is None:
            print(
                "Installed “{display_name}” as {name}; choose it in Jupyter.".format(
                    **specs.install(options.name, options.save)
                )
            )
        if switch is not None:
            switch(options.name)
            print(f"Cells now run in {options.name}.")
