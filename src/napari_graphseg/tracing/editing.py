"""Editing trees. Each function leaves its arguments as they are, and none recurses."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..grid import Array
from .tree import SOMA, TYPES, Tree


def branch_start(tree: Tree, node: int) -> int:
    """The first node of this one's branch, after the fork. The root is its own."""
    return int(tree.first_above(tree.branch_starts)[node])


def branch_nodes(tree: Tree, node: int) -> Array:
    """The nodes of this one's branch in their order, from the root or its fork."""
    branches = tree.branch_of
    nodes = np.flatnonzero((branches == branches[node]) & (tree.parents >= 0))
    if not len(nodes):
        raise InputError("That tree is a single point, and has no branch.")
    nodes = nodes[tree.summed(np.ones(len(branches), int))[nodes].argsort()]
    return np.append(tree.parents[nodes[0]], nodes)


def stretch_nodes(tree: Tree, one: int, other: int) -> Array:
    """The nodes from one to the other, in their order from the root. Both must be on one branch."""
    for end in (one, other):
        nodes = branch_nodes(tree, end)
        if len(places := np.flatnonzero(np.isin(nodes, (one, other)))) == 2:
            return nodes[places[0] : places[1] + 1]
    raise InputError("A stretch needs two different ends on one branch, with no fork between them.")


def pruned(tree: Tree, nodes: ArrayLike) -> Tree:
    """Without these nodes and all beyond them."""
    if (is_lost := tree.beyond(nodes)).all():
        raise InputError("Nothing would be left of that tree. Delete it instead.")
    return tree.part(~is_lost)


def offshoot(tree: Tree, nodes: ArrayLike) -> Tree:
    """What `pruned` takes away for some children of one node, with that node as its root."""
    keep = tree.beyond(nodes)
    keep[tree.parents[np.asarray(nodes)]] = True
    return tree.part(keep)


def cut(tree: Tree, node: int) -> tuple[Tree, Tree]:
    """The tree up to a node, and that from it on. Both have the node, so no length is lost."""
    children = np.flatnonzero(tree.parents == node)
    if node == tree.root or not len(children):
        raise InputError("A tree cannot be cut at its root or at a tip. Choose a place between them.")
    return pruned(tree, children), offshoot(tree, children)


def rerooted(tree: Tree, node: int) -> Tree:
    """With `node` first, and every other after its parent."""
    from scipy.sparse import csr_array  # Slow to import.
    from scipy.sparse.csgraph import depth_first_order

    count = len(tree.parents)
    graph = csr_array((np.ones(count - 1), tuple(tree.edges.T.astype(np.int32))), shape=(count, count))
    order, above = depth_first_order(graph, node, directed=False)
    return tree.take(order, np.append(-1, order.argsort()[above[order[1:]]]))


def joined(tree: Tree, node: int, other: Tree, other_node: int) -> Tree:
    """`other` hung by `other_node` on `node` of `tree`, with a straight edge. Two nodes in one place become one."""
    other, count = rerooted(other, other_node), len(tree.parents)
    whole = Tree(
        np.concatenate([tree.points, other.points]),
        np.concatenate([tree.radii, other.radii]),
        np.concatenate([tree.parents, [node], other.parents[1:] + count]),
        np.concatenate([tree.types, other.types]),
        tree.frame,
    )
    is_apart = not np.allclose(tree.points[node], other.points[0], rtol=1e-9, atol=0)
    return whole if is_apart else whole.part(np.arange(len(whole.parents)) != count)


def rerouted(tree: Tree, stretch: Array, points: Array, radii: Array) -> Tree:
    """With other nodes between the two ends of `stretch`, which is as `stretch_nodes` gives it."""
    keep = np.ones(len(tree.parents), bool)
    keep[stretch[1:-1]] = False
    counts = np.zeros(len(keep), int)
    counts[stretch[-1]] = len(points)
    return inserted(tree.part(keep), counts[keep], points, radii)[0]


def typed(tree: Tree, node: int, kind: str) -> Tree:
    """With the node's branch and all beyond it of a kind in `TYPES`. A soma is that one node, and becomes the root."""
    if kind not in TYPES:
        raise InputError(f"There is no kind of neurite called {kind!r}. The kinds are: {', '.join(TYPES)}.")
    types = tree.types.copy()
    if TYPES[kind] == SOMA:
        if types[node] != SOMA:  # Otherwise a soma of several nodes stays whole.
            types[types == SOMA], types[node] = TYPES["undefined"], SOMA
        return rerooted(replace(tree, types=types), node)
    is_meant = tree.beyond(branch_start(tree, node))
    is_meant[tree.root] |= is_meant.sum() == len(types) - 1
    types[is_meant & ((types != SOMA) | (types[node] == SOMA))] = TYPES[kind]
    return replace(tree, types=types)


def pieces(tree: Tree, roots: Array) -> dict[int, Tree]:
    """The trees that are left without the edges above `roots`, each under its root."""
    tops = tree.first_above(roots)
    order = tops.argsort(kind="stable")
    found, starts, counts = np.unique(tops[order], return_index=True, return_counts=True)
    numbers = np.empty(len(order), int)
    numbers[order] = np.arange(len(order)) - starts.repeat(counts)
    parents = numbers[tree.parents]
    parents[found] = -1
    groups = np.split(order, starts[1:])
    return {top: tree.take(nodes, parents[nodes]) for top, nodes in zip(found.tolist(), groups, strict=True)}


def inserted(tree: Tree, counts: Array, points: Array, radii: Array) -> tuple[Tree, Array]:
    """With `counts`, (n,), new nodes in the edge above each node, and where the former nodes now are."""
    places = np.cumsum(counts + 1) - 1
    parents = np.arange(places[-1] + 1) - 1
    parents[places - counts] = np.where(tree.parents < 0, -1, places[tree.parents])
    before = np.arange(len(counts)).repeat(counts)
    all_points = np.insert(tree.points.astype(float), before, points, axis=0)
    all_radii = np.insert(tree.radii.astype(float), before, radii)
    return Tree(all_points, all_radii, parents, tree.types.repeat(counts + 1), tree.frame), places


def subdivided(tree: Tree, counts: Array, shares: Array) -> tuple[Tree, Array]:
    """As `inserted`, for nodes that lie on their edges, these shares of the way from the parent."""
    nodes = np.arange(len(counts)).repeat(counts)
    points, radii = tree.points[tree.parents[nodes]], tree.upper_radii[nodes]
    points = points + shares[:, None] * (tree.points[nodes] - points)
    return inserted(tree, counts, points, radii + shares * (tree.radii[nodes] - radii))


def with_node_at(tree: Tree, point: Array, tolerance: float) -> tuple[Tree, int]:
    """The node nearest to `point` on the nearest edge. One is added if the edge's ends are over `tolerance` away."""
    _, node, share = tree.nearest(point)
    if min(share, 1 - share) * tree.steps[node] <= tolerance:
        return tree, node if share > 0.5 else int(tree.upper[node])
    return subdivided(tree, (np.arange(len(tree.parents)) == node).astype(int), np.array([share]))[0], node


def landmark_at(tree: Tree, point: Array, tolerance: float) -> int | None:
    """The nearest root, fork or tip whose radius comes within `tolerance` of the point."""
    landmarks = np.concatenate([[tree.root], tree.forks, tree.tips])
    distances = np.linalg.norm(tree.points[landmarks] - point, axis=1)
    distances[distances > tree.radii[landmarks] + tolerance] = np.inf
    return int(landmarks[distances.argmin()]) if np.isfinite(distances).any() else None
