"""Where the nodes and arrows of a directed graph go. Positions are in pixels, with y downwards."""

import math
from collections.abc import Sequence

import numpy as np

PAGE_WIDTH, ROW_HEIGHT, GAP = 1080, 46, 56
CELLS_PER_NODE, ITERATIONS, FLOW_PULL = 3, 80, 0.25
BENDS = np.array([0, 0.1, -0.1, 0.2, -0.2, 0.32, -0.32])  # of the control point, in lengths of the arrow
SAMPLES = 96


def place_freely(count: int, ends: np.ndarray, node_width: float) -> np.ndarray:
    """[count, 2] centres that never overlap, linked nodes close together, and sources to the left of targets."""
    wanted = _stress_layout(count, ends)
    # Mixing in the ranks spreads crowded places.
    wanted = _to_unit(_to_unit(wanted) + _to_unit(wanted.argsort(0).argsort(0)))
    columns = int(np.clip(PAGE_WIDTH // (node_width + GAP), 2, math.ceil(1.8 * math.sqrt(count))))
    rows = math.ceil(CELLS_PER_NODE * count / columns)
    pitch = np.array([max(min(PAGE_WIDTH / columns, node_width + 2.5 * GAP), node_width + GAP), ROW_HEIGHT * 1.3])
    column, row = np.indices((columns, rows)).reshape(2, -1)
    cells = np.column_stack([column, row + column % 2 / 2]) * pitch  # staggered, so that few nodes line up
    distance = np.linalg.norm((wanted * cells.max(0))[:, None] - cells, axis=2)
    centres = np.zeros((count, 2))
    for node in np.argsort(-np.bincount(ends.ravel(), minlength=count), kind="stable"):
        cell = distance[node].argmin()
        centres[node], distance[:, cell] = cells[cell], np.inf
    return centres


def place_in_columns(columns: Sequence[int], node_width: float) -> np.ndarray:
    """Each node in its column, in the order given, and the columns centred."""
    column = np.unique(columns, return_inverse=True)[1]
    centres = np.column_stack([column * (node_width + 3.0 * GAP), np.zeros(len(column))])
    for each, size in enumerate(np.bincount(column)):
        centres[column == each, 1] = (np.arange(size) - (size - 1) / 2) * ROW_HEIGHT
    return centres


def route(centres: np.ndarray, half_sizes: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """[arrows, 3, 2]: quadratic curves from border to border, bent to miss other nodes and the opposite arrow."""
    linked = set(map(tuple, ends.tolist()))
    along = np.linspace(0, 1, SAMPLES)[:, None]
    curves = np.zeros((len(ends), 3, 2))
    for arrow, (source, target) in enumerate(ends.tolist()):
        start, stop = centres[source], centres[target]
        bends = BENDS[BENDS > 0] if (target, source) in linked else BENDS
        controls = (start + stop) / 2 + bends[:, None] * (stop - start)[::-1] * [1, -1]
        points = (1 - along) ** 2 * start + 2 * along * (1 - along) * controls[:, None] + along**2 * stop
        crossed = _inside(points[:, ::4, None], centres, half_sizes + 6).any(1).sum(1)
        control, points = controls[crossed.argmin()], points[crossed.argmin()]
        outside = ~_inside(points[:, None], centres[[source, target]], half_sizes[[source, target]] + 1).any(1)
        first, last = np.flatnonzero(outside)[[0, -1]]
        tangent = (1 - along[first]) * (control - start) + along[first] * (stop - control)
        curves[arrow] = points[first], points[first] + (along[last] - along[first]) * tangent, points[last]
    return curves


def _inside(points: np.ndarray, centres: np.ndarray, half_sizes: np.ndarray) -> np.ndarray:
    across, down = (np.abs(points[..., axis] - centres[:, axis]) <= half_sizes[:, axis] for axis in (0, 1))
    return across & down


def _to_unit(points: np.ndarray) -> np.ndarray:
    return (points - points.min(0)) / np.maximum(np.ptp(points, axis=0), 1e-9)


def _stress_layout(count: int, ends: np.ndarray) -> np.ndarray:
    """Stress majorisation of the distances along edges, with x drawn towards each node's depth in the flow."""
    adjacency = np.zeros((count, count))
    adjacency[ends[:, 0], ends[:, 1]] = 1
    links = adjacency + adjacency.T
    # The depths for which each arrow comes closest to spanning one unit.
    depth = np.linalg.solve(np.diag(links.sum(1) + 1e-6) - links, adjacency.sum(0) - adjacency.sum(1))
    hops = np.where(links > 0, 1.0, np.inf)
    np.fill_diagonal(hops, 0)
    for middle in range(count):
        hops = np.minimum(hops, hops[:, middle, None] + hops[middle])
    hops = np.minimum(hops, hops[np.isfinite(hops)].max() + 1)
    weight = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    solver = np.linalg.pinv(np.diag(weight.sum(1)) - weight)

    squared = hops**2 - (hops**2).mean(0)
    spread = np.linalg.eigh(squared - squared.mean(1, keepdims=True))[1][:, 0]  # classical scaling's first axis
    points = np.column_stack([depth, spread * math.sqrt(count)]) + np.random.default_rng(0).normal(0, 0.05, (count, 2))
    for _ in range(ITERATIONS):
        pull = weight * hops / np.maximum(np.linalg.norm(points[:, None] - points, axis=2), 1e-9)
        points = solver @ (pull.sum(1)[:, None] * points - pull @ points)
        points[:, 0] += FLOW_PULL * (depth - points[:, 0])
    return points
