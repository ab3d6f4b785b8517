"""tppnri in the place of a tick learner. Needs `pip install ".[tick]"`."""

import numpy as np
from tick.hawkes import SimuHawkesExpKernels, SimuHawkesMulti

from tppnri.adapters.tick import HawkesTPPNRI

adjacency = np.array([[0.2, 0.0, 0.0], [0.5, 0.0, 0.0], [0.0, 0.4, 0.0]])  # [target, source]
process = SimuHawkesExpKernels(adjacency, decays=3.0, baseline=[0.5, 0.2, 0.2], end_time=1000, seed=1, verbose=False)
realisations = SimuHawkesMulti(process, n_simulations=6, n_threads=1)
realisations.simulate()
events, end_times = realisations.timestamps, realisations.end_time

learner = HawkesTPPNRI().fit(events[:5], end_times[:5])  # no decay or penalty to choose
print("adjacency:", learner.adjacency.round(2), sep="\n")
print("baseline:", learner.baseline.round(2))
print(f"held-out log-likelihood per event: {learner.score(events[5], end_times[5]):.3f}")
