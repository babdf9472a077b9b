"""`python -m mmmeta`, which is also how `torchrun -m` starts it."""

import sys

from mmmeta.cli import main

if __name__ == "__main__":
    sys.exit(main())
