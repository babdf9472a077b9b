"""The same as `mmmeta run`."""

import sys

from mmmeta.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
