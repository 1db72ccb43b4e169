"""The script that a launcher runs: `python THIS STATE REPLY`."""

import sys

from laptime._isolate.cell_side import main

main(*sys.argv[-2:])
