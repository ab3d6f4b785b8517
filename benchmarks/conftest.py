def pytest_terminal_summary(terminalreporter, config):
    """Adds the fastest round of each benchmark per event, and as a rate of arithmetic, where those are known."""
    terminalreporter.section("fastest round")
    for benchmark in config._benchmarksession.benchmarks:
        seconds, events, flop = benchmark.stats.min, *map(benchmark.extra_info.get, ("events", "flop"))
        per_event = f"{seconds / events * 1e6:10.2f} us per event" if events else ""
        rate = f"{flop / seconds / 1e9:8.1f} GFLOP/s" if flop else ""
        terminalreporter.line(f"{benchmark.name:56}{per_event:23}{rate}")
