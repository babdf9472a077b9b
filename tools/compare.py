"""The same as `mmmeta compare`."""

import sys

from mmmeta.cli import main

if __name__ == "__main__":
    sys.exit(main(["compare", *sys.argv[1:]]))
