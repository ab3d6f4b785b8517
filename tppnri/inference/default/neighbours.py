"""How many edges the types that are like a pair's two have between them, in a graph too large for a matrix."""

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array

from tppnri.events.ragged import owners

NEIGHBOURS = 9
LEAST_SHARED = 1.5  # edges, for two types to be alike. Random graphs have few such pairs, and cost next to nothing.
MOST_SHARING = 256  # an edge that more types have says little, and would make them all neighbours
SHARPNESS = 6.0
LEAST_BELIEF = 0.05


def edges_of_neighbours(source: np.ndarray, target: np.ndarray, belief: np.ndarray, types: int) -> csr_array:
    """[source, target]: the mean belief over the pairs of the source's neighbours with the target's."""
    likely = belief >= LEAST_BELIEF
    graph = csr_array((belief[likely], (source[likely], target[likely])), (types, types))
    mean = _neighbours(graph) @ graph @ _neighbours(graph.T.tocsr()).T
    mean.data[mean.data < LEAST_BELIEF] = 0
    mean.eliminate_zeros()
    return mean.tocsr()


def _neighbours(graph: csr_array) -> csr_array:
    """For each row, weights that add up to 1 on itself and on the rows at the smallest angles to it."""
    graph = graph @ diags_array((np.bincount(graph.indices, minlength=graph.shape[1]) <= MOST_SHARING).astype(float))
    shared = (graph @ graph.T).tocsr()
    row, length = owners(shared.indptr), np.sqrt(shared.diagonal())
    kept = (shared.data >= LEAST_SHARED) & (row != shared.indices)
    row, other = row[kept], shared.indices[kept]
    cosine = shared.data[kept] / (length[row] * length[other])
    order = np.lexsort((-cosine, row))
    row, other, cosine = row[order], other[order], cosine[order]
    first = np.searchsorted(row, row)
    near = np.arange(len(row)) - first < NEIGHBOURS
    weight = np.exp(SHARPNESS * (cosine - cosine[first]))
    weights = csr_array((weight[near], (row[near], other[near])), shared.shape) + eye_array(shared.shape[0])
    return diags_array(1 / weights.sum(1)) @ weights
