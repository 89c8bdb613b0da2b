"""`python -m xpmetrics`."""

import sys

from xpmetrics.cli import main

if __name__ == "__main__":
    sys.exit(main())
