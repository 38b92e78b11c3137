"""Graphs."""

import numpy as np
from numba import prange

from ..graphs import NODES
from .options import f32, serial, threaded


@serial
def _by_source(source):
    """Where each node's edges start, and the edges in that order."""
    starts, order = np.zeros(NODES + 1, np.int64), np.empty(len(source), np.int64)
    for node in source:
        starts[node + 1] += 1
    starts = starts.cumsum()
    free = starts.copy()
    for edge, node in enumerate(source):
        order[free[node]] = edge
        free[node] += 1
    return starts, order


@serial
def pagerank(source, target, steps=10, damping=0.85):
    degree, rank = np.bincount(source, minlength=NODES), np.full(NODES, 1 / NODES)
    for _ in range(steps):
        share, flow = rank / np.maximum(degree, 1), np.zeros(NODES)
        for edge in range(len(source)):
            flow[target[edge]] += share[source[edge]]
        rank = (1 - damping) / NODES + damping * (flow + rank[degree == 0].sum() / NODES)
    return rank


@threaded
def breadth_first(source, target):
    level, depth, found = np.full(NODES, -1), 0, 1
    level[0] = 0
    while found:
        found = 0
        for edge in prange(len(source)):
            if level[source[edge]] == depth and level[target[edge]] < 0:
                level[target[edge]] = depth + 1
                found += 1
        depth += 1
    return level


@serial
def connected_components(source, target):
    labels = np.arange(NODES)
    while True:
        new = labels.copy()
        for a, b in zip(source, target):
            new[a], new[b] = min(new[a], labels[b]), min(new[b], labels[a])
        new = new[new]
        if np.array_equal(new, labels):
            return labels
        labels = new


@serial
def bellman_ford(source, target, length):
    distance, changed = np.full(NODES, np.inf), True
    distance[0] = 0
    while changed:
        changed = False
        for edge in range(len(source)):
            through = distance[source[edge]] + length[edge]
            if through < distance[target[edge]]:
                distance[target[edge]], changed = through, True
    return distance


@threaded
def minimum_spanning_tree(points):
    n = len(points)
    distance = np.empty((n, n))
    for i in prange(n):
        for j in range(n):
            distance[i, j] = np.sqrt((points[i, 0] - points[j, 0]) ** 2 + (points[i, 1] - points[j, 1]) ** 2)
    in_tree, parent, nearest, total = np.zeros(n, np.bool_), np.zeros(n, np.int64), distance[0].copy(), 0.0
    in_tree[0] = True
    for _ in range(n - 1):
        best, node = np.inf, 0
        for j in range(n):
            if not in_tree[j] and nearest[j] < best:
                best, node = nearest[j], j
        total, in_tree[node] = total + best, True
        for j in range(n):
            if not in_tree[j] and distance[node, j] < nearest[j]:
                nearest[j], parent[j] = distance[node, j], node
    return parent, total


@threaded
def clustering_coefficients(adjacent):
    a, out = adjacent.astype(f32), np.empty(len(adjacent), f32)
    paths = a @ a
    for i in prange(len(a)):
        degree = closed = f32(0)
        for j in range(len(a)):
            degree, closed = degree + a[i, j], closed + paths[i, j] * a[i, j]
        out[i] = closed / (degree * (degree - 1)) if degree > 1 else 0
    return out


@threaded
def nearest_neighbours(points, k=10):
    squares, products = (points**2).sum(axis=1), points @ points.T
    nearest = np.empty((len(points), k), np.int64)
    for i in prange(len(points)):
        best = np.full(k, np.inf)
        for j in range(len(points)):
            distance, place = squares[i] + squares[j] - 2 * products[i, j], k - 1
            if distance < best[place] and i != j:
                while place > 0 and best[place - 1] > distance:
                    best[place], nearest[i, place] = best[place - 1], nearest[i, place - 1]
                    place -= 1
                best[place], nearest[i, place] = distance, j
    return nearest


@threaded
def edges_to_csr(source, target, length):
    starts, order = _by_source(source)
    for node in prange(NODES):
        row = order[starts[node] : starts[node + 1]]
        row[:] = row[np.argsort(target[row], kind="mergesort")]
    return starts, target[order], length[order]


@threaded
def spring_layout(position, source, target, steps=5):
    p, ideal, push = position.copy(), 1 / np.sqrt(len(position)), np.empty_like(position)
    for step in range(steps):
        for i in prange(len(p)):
            fx = fy = 0.0
            for j in range(len(p)):
                dx, dy = p[i, 0] - p[j, 0], p[i, 1] - p[j, 1]
                force = ideal * ideal / max(dx * dx + dy * dy, 0.0001)
                fx, fy = fx + dx * force, fy + dy * force
            push[i, 0], push[i, 1] = fx, fy
        for edge in range(len(source)):
            a, b = source[edge], target[edge]
            ex, ey = p[a, 0] - p[b, 0], p[a, 1] - p[b, 1]
            pull = np.sqrt(ex * ex + ey * ey) / ideal
            push[a, 0], push[a, 1] = push[a, 0] - ex * pull, push[a, 1] - ey * pull
            push[b, 0], push[b, 1] = push[b, 0] + ex * pull, push[b, 1] + ey * pull
        for n in range(len(p)):
            scale = 0.1 / (step + 1) / max(np.sqrt(push[n, 0] ** 2 + push[n, 1] ** 2), 0.01)
            p[n, 0], p[n, 1] = p[n, 0] + push[n, 0] * scale, p[n, 1] + push[n, 1] * scale
    return p
