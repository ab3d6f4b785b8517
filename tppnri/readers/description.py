"""What was read, for a person to check before anything is fitted."""

from typing import Any

import numpy as np

from tppnri.events import Events
from tppnri.events.ties import count_coincident
from tppnri.events.wording import show_duration, show_time

TOP_TYPES = 10
SPANS = {
    "shared": "shared: every sequence is observed over the whole file's span (else use --span own)",
    "own": "own: each sequence is observed from its first event (history) to its last (else use --span shared)",
    "given": "as given",
}


def describe(events: Events) -> dict[str, Any]:
    """The columns, counts, span, tick, most frequent types and warnings, ready for JSON."""
    reading, lengths, windows = events.reading, np.diff(events.offsets), events.windows
    top = np.argsort(-events.counts, kind="stable")[:TOP_TYPES]
    return {
        "columns": {role: reading.get(role) for role in ("time", "type", "sequence")},
        "events": events.num_events,
        "scored": events.num_scored,
        "types": events.num_types,
        "sequences": len(events),
        "median_length": float(np.median(lengths)) if len(events) else 0.0,
        "dated": events.dated,
        "time_format": reading.get("time_format"),
        "span": reading.get("span", "given"),
        "start": float(windows.starts.min()) if len(windows.starts) else None,
        "end": float(windows.ends.max()) if len(windows.ends) else None,
        "windows": len(windows.starts),
        "observed_time": events.observed_time,
        "tick": events.tick,
        "coincident": count_coincident(events.times, events.types, events.offsets),
        "top_types": [{"type": events.labels[index], "count": int(events.counts[index])} for index in top],
        "warnings": [notice._asdict() for notice in events.notices],
    }


def describe_text(events: Events, warnings: bool = True) -> str:
    shown = [*describe_lines(events).items(), *(("warning", notice.message) for notice in events.notices if warnings)]
    return "\n".join(f"{name:<11}{text}" for name, text in shown)


def describe_lines(events: Events) -> dict[str, str]:
    facts, dated = describe(events), events.dated
    total, history = max(facts["events"], 1), facts["events"] - facts["scored"]
    period = " to ".join(show_time(facts[bound], dated) for bound in ("start", "end") if facts[bound] is not None)
    lines = {
        "columns": ", ".join(f"{role} = {_printable(name)}" for role, name in facts["columns"].items() if name),
        "events": f"{facts['events']:,}" + (f", of which {history:,} are unscored history" if history else ""),
        "types": f"{facts['types']:,}",
        "sequences": f"{len(events):,}"
        + (f" (median {facts['median_length']:,.0f} events)" if len(events) > 1 else ""),
        "time": period and period + (" (UTC; results count in seconds)" if dated else ""),
        "span": SPANS[facts["span"]],
        "observed": f"{show_duration(facts['observed_time'], dated)} in all; windows: {facts['windows']:,}",
        "tick": show_duration(facts["tick"], dated) if facts["tick"] else "none (continuous time)",
        "coincident": f"{facts['coincident']:,} events ({facts['coincident'] / total:.1%}) are tied with another type",
        "top types": ", ".join(f"{_printable(top['type'])} ({top['count']:,})" for top in facts["top_types"]),
    }
    return {name: text for name, text in lines.items() if text}


def _printable(label: str) -> str:
    """Keeps control characters away from the terminal."""
    short = label if len(label) <= 40 else label[:37] + "..."
    return short if short.isprintable() else repr(short)
