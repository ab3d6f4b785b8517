"""The check command."""

from argparse import Namespace

from tppnri.cli import flags, output


def register(commands: flags.Commands) -> None:
    flags.add_command(commands, check)


def check(options: Namespace) -> int:
    """Compare each backend on this machine with the float64 reference."""
    from tppnri import ops

    checks = ops.check_backends()
    passed = all(result.passed for result in checks if result.available)
    if options.json:
        output.print_json({"passed": passed, "auto": ops.resolve_backend("auto"), "backends": checks})
        return int(not passed)
    lines = {}
    for result in checks:
        verdict = "ok" if result.passed else "FAILED" if result.available else "not available"
        difference = "" if result.error is None else f"largest relative difference {result.error:.1e}"
        name = f"{result.backend} ({result.instruction_set})" if result.instruction_set else result.backend
        lines[name] = ": ".join(filter(None, [verdict, difference, result.detail]))
    output.print_facts(lines | {"auto, on the CPU": ops.resolve_backend("auto")})
    return int(not passed)
