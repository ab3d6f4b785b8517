"""Reruns section 4 of the TPP-NRI paper, and writes its tables and figures. Finished cells are not run again."""

import argparse
import multiprocessing
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

import torch

from benchmarks.paper import cells, data, figures, tables


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.paper", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="CELL", help="such as table2/exp/0/sparse or 'table3/*' (default: all)")
    add("--data", type=Path, metavar="DIR", help="holds the files of table 3, at any depth")
    add("--out", type=Path, default=Path("run/paper"), metavar="DIR", help="(default: run/paper)")
    add("--small", action="store_true", help="tiny synthetic data and two epochs, as a check; writes to OUT/small")
    add("--threads", type=int, default=1, metavar="N", help="(default: 1, as in docs/paper.md)")
    add("--list", action="store_true", help="run nothing: list the cells that are left, and write what there is")
    options = parser.parse_args(arguments)
    size, out = (cells.SMALL, options.out / "small") if options.small else (cells.FULL, options.out)
    if options.data and not options.data.is_dir():
        parser.error(f"there is no folder {options.data}")

    every, wanted = list(cells.all_cells(size)), []
    for pattern in options.patterns or ["*"]:
        if not (matching := [cell for cell in every if fnmatch(str(cell), pattern)]):
            parser.error(f"no cell matches {pattern!r}; --list shows them")
        wanted += matching
    left = [cell for cell in dict.fromkeys(wanted) if not cell.path(out).exists()]
    absent = {cell.data for cell in left if cell.table == "table3" and not data.find(options.data, cell.data)}
    for name in sorted(absent):
        print(f"Leaving out {name}: no {data.FILES[name]} under --data. See docs/paper.md.", file=sys.stderr)

    (out / "cells").mkdir(parents=True, exist_ok=True)
    failures = 0
    for cell in (cell for cell in left if cell.data not in absent):
        print(cell, flush=True)
        if not options.list:
            failures += not _succeeds(cell, size, options.data, out, options.threads)
    results = cells.load_results(size, out)
    (out / "tables.md").write_text(tables.render(results, size))
    figures.draw(results, size, out)
    print(f"{len(results)} of {len(every)} cells are done. The tables and figures are in {out}.")
    return int(failures > 0)


def _succeeds(cell: cells.Cell, size: cells.Size, folder: Path | None, out: Path, threads: int) -> bool:
    """A process per cell gives its peak memory, and lets the others run if it fails."""
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), torch.set_num_threads, (threads,)) as pool:
            pool.submit(cells.run, cell, size, folder, out).result()
    except Exception as error:
        print(f"{cell} failed: {error!r}", file=sys.stderr)
        return False
    return True


if __name__ == "__main__":
    sys.exit(main())
