from functools import cache

import numpy as np

from tppnri import TPPNRI, hawkes, read_events

LABELS = np.array(["a", "b", "c", "d"])
STRENGTH, BASE_RATE, DECAY, END = 0.6, 0.2, 2.5, 30.0
METHODS = ("timewindow", "hawkes", "adm4", "attention")


def one_way_table(sequences=120, seed=0):
    """The only edge is from b to d."""
    weights = np.zeros((4, 4))
    weights[1, 3] = STRENGTH
    table = hawkes.simulate(weights, np.full(4, BASE_RATE), END, sequences=sequences, seed=seed).events
    return table.assign(type=LABELS[table["type"]])


def read(table, **options):
    return read_events(table, **{"start": 0, "end": END, **options})


@cache
def fitted(method):
    return TPPNRI(method=method, epochs=30 if method == "attention" else None).fit(read(one_way_table()))


def direct_log_likelihood(events, strength, base_rate, delay):
    """Per event, from the definition, for continuous times in [0, END]."""
    total = -base_rate.sum() * events.observed_time
    for sequence in events:
        lags = sequence.times[:, None] - sequence.times
        kernel = np.where(lags > 0, np.exp(-np.abs(lags) / delay) / delay, 0)
        drive = (kernel * strength[sequence.types][:, sequence.types].T).sum(1)
        total += np.log(base_rate[sequence.types] + drive).sum()
        total += strength[sequence.types].sum(1) @ np.expm1((sequence.times - END) / delay)
    return total / events.num_events
