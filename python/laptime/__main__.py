import sys

from laptime._cli import main

sys.exit(main())
