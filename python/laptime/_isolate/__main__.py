"""The script that a launcher runs: `python THIS STATE REPLY`."""

import contextlib
import sys

# Score-P would otherwise fill its buffers with our imports and our pickling.
_instrumenter = getattr(sys.modules.get("scorep"), "instrumenter", None)
_unobserved = contextlib.nullcontext if _instrumenter is None else _instrumenter.disable

with _unobserved():
    from laptime._isolate.cell_side import main

main(sys.argv[-2], sys.argv[-1], _unobserved)
