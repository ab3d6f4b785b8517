"""Where the nodes and arrows of a directed graph go. Positions are in pixels, with y downwards."""

import math
from collections.abc import Sequence

import numpy as np

PAGE_WIDTH, PAGE_HEIGHT, GAP, ROW_GAP = 1080, 820, 44, 34
CELLS_PER_NODE, ITERATIONS, FLOW_PULL = 3, 80, 0.25
BENDS = np.array(
    [0, 0.1, -0.1, 0.2, -0.2, 0.32, -0.32, 0.55, -0.55, 0.9, -0.9]
)  # of the control point, in lengths of the arrow
LARGEST_BULGE, SAMPLES = 110, 96


def place_freely(count: int, ends: np.ndarray, node_size: np.ndarray) -> np.ndarray:
    """[count, 2] centres that never overlap, linked nodes close together, and sources to the left of targets."""
    adjacency = np.zeros((count, count))
    adjacency[ends[:, 0], ends[:, 1]] = 1
    hops = np.where(adjacency + adjacency.T > 0, 1.0, np.inf)
    np.fill_diagonal(hops, 0)
    for middle in range(count):
        hops = np.minimum(hops, hops[:, middle, None] + hops[middle])

    # Unconnected parts are set like words in a paragraph, the largest first.
    part_of = np.isfinite(hops).argmax(1)
    parts = sorted((np.flatnonzero(part_of == part) for part in np.unique(part_of)), key=len, reverse=True)
    centres, left, top, bottom = np.zeros((count, 2)), 0.0, 0.0, 0.0
    for nodes in parts:
        within = np.ix_(nodes, nodes)
        placed = _snap(_stress_layout(adjacency[within], hops[within]), adjacency[within], node_size)
        width, height = placed.max(0) + node_size
        if left and left + width > PAGE_WIDTH:
            left, top = 0.0, bottom + ROW_GAP
        centres[nodes] = placed + np.array([left, top])
        left, bottom = left + width + 2 * GAP, max(bottom, top + height)
    return centres


def _snap(points: np.ndarray, adjacency: np.ndarray, node_size: np.ndarray) -> np.ndarray:
    """Moves each point to a cell of its own, on a grid that is staggered so that few nodes line up."""
    count, links, (node_width, node_height) = len(points), adjacency + adjacency.T, node_size
    columns = min(count, max(int(PAGE_WIDTH // (node_width + 0.7 * GAP)), 3), math.ceil(2 * math.sqrt(count)))
    crowding = float(np.clip(adjacency.sum() / count / 1.5, 1, 2))  # many arrows need more room between the nodes
    across = np.clip(PAGE_WIDTH / columns, node_width + GAP, node_width + 2 * GAP * crowding)
    down = node_height + ROW_GAP * crowding**2
    airy = min(CELLS_PER_NODE * count // columns, round(3 * np.ptp(points[:, 1])), int(PAGE_HEIGHT // down))
    column, row = np.indices((columns, max(airy, math.ceil(max(count, 1.6 * count - 3) / columns)))).reshape(2, -1)
    cells = np.column_stack([column * across, (row + column % 2 / 2 * (count > 2)) * down])
    spread = _to_unit(_to_unit(points) + 2 * _to_unit(points.argsort(0).argsort(0)))  # ranks thin out crowded places
    distance = np.linalg.norm((spread * cells.max(0))[:, None] - cells, axis=2)
    centres = np.zeros((count, 2))
    for node in np.argsort(-links.sum(0), kind="stable"):
        cell = distance[node].argmin()
        centres[node], distance[:, cell] = cells[cell], np.inf
        # An arrow along a column would have to pass behind the nodes between its ends.
        distance[np.ix_(links[node] > 0, (column == column[cell]) & (np.abs(row - row[cell]) > 1))] += across
    return centres - centres.min(0)


def place_in_columns(columns: Sequence[int], node_size: np.ndarray) -> np.ndarray:
    """Each node in its column, in the order given, and the columns centred."""
    column = np.unique(columns, return_inverse=True)[1]
    centres = np.column_stack([column * (node_size[0] + 4 * GAP), np.zeros(len(column))])
    for each, size in enumerate(np.bincount(column)):
        centres[column == each, 1] = (np.arange(size) - (size - 1) / 2) * (node_size[1] + ROW_GAP / 2)
    return centres


def route(centres: np.ndarray, half_sizes: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """[arrows, 3, 2]: quadratic curves from border to border, bent to miss other nodes and the opposite arrow."""
    linked = set(map(tuple, ends.tolist()))
    along = np.linspace(0, 1, SAMPLES)[:, None]
    curves = np.zeros((len(ends), 3, 2))
    for arrow, (source, target) in enumerate(ends.tolist()):
        start, stop = centres[source], centres[target]
        bends = BENDS[BENDS > 0] if (target, source) in linked else BENDS
        bends = bends[np.abs(bends) <= max(0.2, LARGEST_BULGE * 2 / np.linalg.norm(stop - start))]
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


def _stress_layout(adjacency: np.ndarray, hops: np.ndarray) -> np.ndarray:
    """Stress majorisation of the distances along edges, with x drawn towards each node's depth in the flow."""
    count, links = len(hops), adjacency + adjacency.T
    # The depths for which each arrow comes closest to spanning one unit.
    depth = np.linalg.solve(np.diag(links.sum(1) + 1e-6) - links, adjacency.sum(0) - adjacency.sum(1))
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
