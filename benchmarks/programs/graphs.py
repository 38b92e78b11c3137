"""Graphs as lists of edges or as dense matrices."""

import numpy as np

NODES = 50_000


def pagerank(source, target, steps=10, damping=0.85):
    degree = np.bincount(source, minlength=NODES)
    rank = np.full(NODES, 1 / NODES)
    for _ in range(steps):
        flow = np.bincount(target, weights=(rank / np.maximum(degree, 1))[source], minlength=NODES)
        rank = (1 - damping) / NODES + damping * (flow + rank[degree == 0].sum() / NODES)
    return rank


def breadth_first(source, target):
    level = np.full(NODES, -1)
    level[0] = depth = 0
    frontier = level == 0
    while frontier.any():
        reached = np.zeros(NODES, dtype=bool)
        reached[target[frontier[source]]] = True
        frontier = reached & (level < 0)
        depth += 1
        level[frontier] = depth
    return level


def connected_components(source, target):
    labels = np.arange(NODES)
    while True:
        new = labels.copy()
        np.minimum.at(new, source, labels[target])
        np.minimum.at(new, target, labels[source])
        new = new[new]
        if np.array_equal(new, labels):
            return labels
        labels = new


def bellman_ford(source, target, length):
    distance = np.full(NODES, np.inf)
    distance[0] = 0
    for _ in range(NODES - 1):
        before = distance.copy()
        np.minimum.at(distance, target, before[source] + length)
        if (distance == before).all():
            break
    return distance


def minimum_spanning_tree(points):
    distance = np.sqrt(((points[:, None] - points) ** 2).sum(axis=-1))
    in_tree = np.zeros(len(points), dtype=bool)
    in_tree[0] = True
    nearest, parent, total = distance[0].copy(), np.zeros(len(points), dtype=int), 0.0
    for _ in range(len(points) - 1):
        node = np.argmin(np.where(in_tree, np.inf, nearest))
        total += nearest[node]
        in_tree[node] = True
        closer = ~in_tree & (distance[node] < nearest)
        nearest[closer] = distance[node, closer]
        parent[closer] = node
    return parent, total


def clustering_coefficients(adjacent):
    a = adjacent.astype(np.float32)
    degree = a.sum(axis=1)
    closed = ((a @ a) * a).sum(axis=1)
    return np.divide(closed, degree * (degree - 1), out=np.zeros_like(closed), where=degree > 1)


def nearest_neighbours(points, k=10):
    squares = (points**2).sum(axis=1)
    distance = squares[:, None] + squares - 2 * points @ points.T
    np.fill_diagonal(distance, np.inf)
    nearest = np.argpartition(distance, k, axis=1)[:, :k]
    order = np.take_along_axis(distance, nearest, axis=1).argsort(axis=1)
    return np.take_along_axis(nearest, order, axis=1)


def edges_to_csr(source, target, length):
    order = np.lexsort((target, source))
    starts = np.concatenate([[0], np.cumsum(np.bincount(source, minlength=NODES))])
    return starts, target[order], length[order]


def spring_layout(position, source, target, steps=5):
    position, ideal = position.copy(), 1 / np.sqrt(len(position))
    for step in range(steps):
        delta = position[:, None] - position
        distance = np.linalg.norm(delta, axis=-1).clip(0.01)
        push = (delta * (ideal**2 / distance**2)[..., None]).sum(axis=1)
        edge = position[source] - position[target]
        pull = edge * np.linalg.norm(edge, axis=1, keepdims=True) / ideal
        np.subtract.at(push, source, pull)
        np.add.at(push, target, pull)
        position += push / np.linalg.norm(push, axis=1, keepdims=True).clip(0.01) * 0.1 / (step + 1)
    return position


def _edges(rng, count=400_000, nodes=NODES):
    """A few nodes have many edges."""
    return rng.integers(0, nodes, count), (nodes * rng.random(count) ** 2).astype(int)


def _friends(rng):
    upper = np.triu(rng.random((1000, 1000)) < 0.05, 1)
    return (upper | upper.T,)


INPUTS = {
    pagerank: _edges,
    breadth_first: _edges,
    connected_components: lambda rng: _edges(rng, 100_000),
    bellman_ford: lambda rng: (*_edges(rng), rng.uniform(1, 10, 400_000)),
    minimum_spanning_tree: lambda rng: (rng.random((1200, 2)),),
    clustering_coefficients: _friends,
    nearest_neighbours: lambda rng: (rng.normal(size=(2000, 16)),),
    edges_to_csr: lambda rng: (*_edges(rng), rng.uniform(1, 10, 400_000)),
    spring_layout: lambda rng: (rng.random((500, 2)), *_edges(rng, 2000, 500)),
}
