"""Section 4 of the TPP-NRI paper, cell by cell: `python -m benchmarks.paper --help`."""
