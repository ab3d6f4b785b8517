"""What the user should know about a fit of the default variant."""

from tppnri.errors import Notice
from tppnri.inference.default.posterior import NOTABLE_COMMON_SHARE, Posterior
from tppnri.inference.default.term import EDGE
from tppnri.inference.options import UNKNOWN
from tppnri.inference.result import LEAST_EVENTS

CROWDED = 0.75  # of a target's candidates


def find_notices(posterior: Posterior, lasting: int, edges: int) -> list[Notice]:
    data, pins, common, notices = posterior.intensity.data, posterior.options.pins, posterior.common_share, []
    if common >= NOTABLE_COMMON_SHARE:
        message = (
            f"{common:.0%} of the events follow the activity of all types together, as under a shared rhythm or a "
            "hidden cause, and count toward no edge. If every type does drive every other, the strengths are too low."
        )
        notices.append(Notice("shared_activity", message))
    if edges == data.num_types * (data.num_types - 1) and pins.usual == UNKNOWN and not len(pins.keys):
        message = (
            "Every type is found to drive every other. A shared rhythm, a hidden cause, or sequences that were "
            "observed for only part of their windows can look the same. Check the windows (--span, --windows)."
        )
        notices.append(Notice("complete_graph", message))
    if lasting:
        message = (
            f"{lasting} of the pairs are linked for much of a sequence's length, which cannot be told from sharing "
            "the sequence, so they are not selected. If such slow effects are real, give a largest lag (--max-lag)."
        )
        notices.append(Notice("lasting_effects", message))
    return notices + (_notices_of_screen(posterior) if posterior.choice.screens and pins.usual == UNKNOWN else [])


def _notices_of_screen(posterior: Posterior) -> list[Notice]:
    term = posterior.excitation
    message = (
        f"With {term.types:,} types, the pairs were screened, and the {int((term.kind == EDGE).sum()):,} most "
        "promising were fitted. The others are not listed."
    )
    if rare := int((posterior.choice.counts < LEAST_EVENTS).sum()):
        message += f" With under {LEAST_EVENTS} events each, {rare:,} of the types took no part in the screen."
    notices, free = [Notice("screened", message)], (term.kind == EDGE) & ~posterior.pinned(term)
    fitted, likely = term.total(free.double()), term.total(free * term.probability)
    if crowded := int(((fitted >= posterior.choice.least_cap) & (likely > CROWDED * fitted)).sum()):
        message = (
            f"For {crowded:,} of the types, nearly all of the {int(fitted.max())} sources that could be fitted are "
            "edges, so weaker ones may be missing. Group the types that act alike."
        )
        notices.append(Notice("crowded_targets", message))
    return notices
