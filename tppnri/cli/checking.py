"""The check command."""

from argparse import Namespace
from typing import Any

from tppnri.cli import flags, output


def register(commands: flags.Commands) -> None:
    parser = flags.add_command(commands, check)
    parser.add_argument("--benchmark", action="store_true", help="also time each backend beside PyTorch (minutes)")


def check(options: Namespace) -> int:
    """Compare each backend on this machine with the float64 reference."""
    import torch

    from tppnri import ops

    checks = ops.check_backends()
    passed = all(result.passed for result in checks if result.available)
    report: dict[str, Any] = {"auto": ops.resolve_backend("auto"), "backends": checks}
    lines = {}
    for result in checks:
        verdict = "ok" if result.passed else "FAILED" if result.available else "not available"
        difference = "" if result.error is None else f"largest relative difference {result.error:.1e}"
        name = f"{result.backend} ({result.instruction_set})" if result.instruction_set else result.backend
        lines[name] = ": ".join(filter(None, [verdict, difference, result.detail]))
    lines["auto, on the CPU"] = report["auto"] + (", which is much slower" if report["auto"] == "reference" else "")
    if torch.cuda.is_available():
        lines["auto, on the GPU"] = report["auto_on_gpu"] = ops.resolve_backend("auto", "cuda")
    if not options.json:
        output.print_facts(lines)
    if options.benchmark and passed:
        report["benchmark"] = benchmark = _benchmark()
        passed = not any(timing.wrong for timing in benchmark["timings"])
        if not options.json:
            _print_benchmark(**benchmark)
    if options.json:
        output.print_json({"passed": passed, **report})
    return int(not passed)


def _benchmark() -> dict[str, Any]:
    import torch

    from tppnri.ops.backends import FUSED_DEVICES
    from tppnri.speed import timing

    device = "cuda" if torch.cuda.is_available() else "cpu"
    timings: list[timing.Timing] = []
    for variant in ("paper", "default"):
        for types, sequences in timing.SIZES:
            output.note(f"Timing the {variant} variant at {types:,} types, in batches of {sequences:,}.")
            timings += timing.time_size(variant, types, sequences, device)
    fits = {}
    for backend in timing.fused_backends():
        if FUSED_DEVICES[backend] == "cuda":
            output.note(f"Timing a whole fit on the {backend} backend.")
            fits[backend] = timing.time_paper_fit(backend)
    hardware = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
    return {"hardware": hardware, "threads": torch.get_num_threads(), "timings": timings, "paper_fit_seconds": fits}


def _print_benchmark(hardware: str, threads: int, timings: list[Any], paper_fit_seconds: dict[str, float]) -> None:
    import pandas as pd

    table, sizes = pd.DataFrame(timings), ["variant", "types", "sequences", "events"]
    table["cell"] = (1000 * table["seconds"].astype(float)).map(output.show).mask(table["wrong"], "FAILED")
    print(f"\nMilliseconds per batch, forward and backward, with PyTorch on {hardware} and {threads} CPU thread(s):")
    wide = table.pivot_table("cell", sizes, "method", aggfunc="first", sort=False)
    print(wide.reset_index().to_string(index=False))
    for method, problem in table.loc[table["problem"] != "", ["method", "problem"]].drop_duplicates().to_numpy():
        print(f"Where {method} has no time: {problem}.")
    for backend, seconds in paper_fit_seconds.items():
        print(f"The paper variant's whole fit on the paper's benchmark: {seconds:.1f} s on the {backend} backend.")
