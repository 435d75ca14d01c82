"""`python -m tpucache` becomes the `tpucache` program, for where pip's scripts are not on PATH."""

import os
import sys
from importlib import metadata


def _program() -> str:
    for distribution in metadata.distributions(name="tpucache"):
        for file in distribution.files or ():
            if file.name == "tpucache":
                return str(file.locate())
    sys.exit("tpucache: this copy of the package came without the program")


if __name__ == "__main__":
    os.execv(_program(), ["tpucache", *sys.argv[1:]])
