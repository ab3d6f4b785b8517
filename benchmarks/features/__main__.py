"""Prints a table of wall seconds for every feature: python -m benchmarks.features [PATTERN]"""

import argparse
import os
import re
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks.features.catalogue import FEATURES
from benchmarks.features.inputs import LARGE, SMALL, make_inputs
from benchmarks.features.timing import table


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.features", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the features whose name this expression is in")
    parser.add_argument("--seed", type=int, default=0, help="draws other events and links")
    options = parser.parse_args()
    if not (features := [feature for feature in FEATURES if re.search(options.pattern, feature.name, re.IGNORECASE)]):
        parser.error(f"no feature matches. They are: {'; '.join(feature.name for feature in FEATURES)}")
    shown = sys.stdout
    with tempfile.TemporaryDirectory() as folder, open(os.devnull, "w") as logs, redirect_stdout(logs):
        small, large = (make_inputs(Path(folder, size.name), size, options.seed) for size in (SMALL, LARGE))
        for line in table(features, small, large):
            print(line, file=shown, flush=True)


if __name__ == "__main__":
    main()
