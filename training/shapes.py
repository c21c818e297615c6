"""Random shapes in two or three dimensions, as functions that are positive inside. They have a radius of about 1."""

from collections.abc import Callable

import numpy as np

from napari_graphseg.learning.episodes import log_uniform

Shape = Callable[[np.ndarray], np.ndarray]  # points (ndim, n) -> roughly the depth below the surface (n,)


def directions(rng, count, ndim):
    vectors = rng.normal(size=(count, ndim))
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def ellipsoid(rng, ndim, centre=0.0, radius=1.0, thinnest=0.5) -> Shape:
    radii = radius * np.append(1, rng.uniform(thinnest, 1, ndim - 1))
    turn = np.linalg.qr(rng.normal(size=(ndim, ndim)))[0] if rng.random() < 0.85 else rng.permutation(np.eye(ndim))
    matrix = (turn / radii[:, None]).astype(np.float32)
    shift = (matrix @ np.broadcast_to(centre, ndim))[:, None].astype(np.float32)
    power, least = (2.0 if rng.random() < 0.8 else rng.uniform(1.6, 4)), float(radii.min())
    return lambda x: least * (1 - (np.abs(matrix @ x - shift) ** power).sum(0) ** (1 / power))


def polytope(rng, ndim) -> Shape:
    normals = directions(rng, rng.integers(ndim + 1, 5 * ndim), ndim)
    offsets = rng.uniform(0.35, 0.8, (len(normals), 1)).astype(np.float32)
    hull, sharpness = ellipsoid(rng, ndim, radius=1.3), float(log_uniform(rng, 7, 30))
    return lambda x: (
        -np.log(np.exp(-sharpness * np.vstack([offsets - normals @ x, hull(x)]).clip(-2, 2)).sum(0)) / sharpness
    )


def block(rng, ndim) -> Shape:
    """Square to the axes, so that it fills a tight box."""
    halves = rng.uniform(0.4, 0.9, (ndim, 1)).astype(np.float32)
    return lambda x: (halves - np.abs(x)).min(0)


def capsule(start, stop, first_radius, last_radius) -> Shape:
    start, span = np.float32(start)[:, None], np.float32(stop - start)[:, None]

    def depth(x):
        along = (((x - start) * span).sum(0) / (span**2).sum()).clip(0, 1)
        return first_radius + (last_radius - first_radius) * along - np.sqrt(((x - start - along * span) ** 2).sum(0))

    return depth


def union(parts, softness) -> Shape:
    return lambda x: softness * np.log(sum(np.exp((part(x) / softness).clip(-80, 80)) for part in parts))


def lobed(rng, ndim) -> Shape:
    centres = directions(rng, rng.integers(2, 6), ndim) * rng.uniform(0.25, 0.6)
    parts = [ellipsoid(rng, ndim, centre, rng.uniform(0.35, 0.75)) for centre in centres]
    return union([ellipsoid(rng, ndim, radius=0.6), *parts], rng.uniform(0.02, 0.1))


def limbed(rng, ndim) -> Shape:
    parts = [ellipsoid(rng, ndim, radius=rng.uniform(0.5, 0.9), thinnest=0.35)]
    for way in directions(rng, rng.integers(1, 6), ndim):
        root, radius = 0.25 * directions(rng, 1, ndim)[0], rng.uniform(0.07, 0.3)
        parts.append(capsule(root, root + way * rng.uniform(0.5, 1), radius, radius * rng.uniform(0.3, 1.1)))
    return union(parts, 0.03)


def bent(rng, ndim) -> Shape:
    first, second = directions(rng, 2, ndim)
    last = rng.uniform(0, 1) * second - first
    radii = (rng.uniform(0.15, 0.4) * rng.uniform(0.6, 1.3, 3)).tolist()
    middle = np.zeros(ndim)
    return union([capsule(middle, first, *radii[:2]), capsule(middle, last / np.linalg.norm(last), *radii[::2])], 0.03)


def bitten(rng, ndim) -> Shape:
    """Crescents, kidneys and, rarely, rings."""
    body = ellipsoid(rng, ndim) if rng.random() < 0.7 else polytope(rng, ndim)
    bites = []
    for way in directions(rng, rng.integers(1, 3), ndim):
        radius = rng.uniform(0.3, 1)
        bites.append(ellipsoid(rng, ndim, way * (radius + rng.uniform(-0.4, 0.4)), radius, 0.7))
    if rng.random() < 0.35:
        bites.append(ellipsoid(rng, ndim, directions(rng, 1, ndim)[0] * rng.uniform(2.9, 3.3), 3, 0.95))
    return union_complement(body, union(bites, 0.05))


def union_complement(body, hole) -> Shape:
    outside = union([lambda x: -body(x), hole], 0.04)
    return lambda x: -outside(x)


def warped(rng, ndim, shape, strength) -> Shape:
    frequencies = log_uniform(rng, 1.2, 10, (7, 1))
    waves = (directions(rng, 7, ndim) * frequencies).astype(np.float32)
    pushes = (directions(rng, 7, ndim) * strength / frequencies**1.2).astype(np.float32).T
    phases = rng.uniform(0, 2 * np.pi, (7, 1)).astype(np.float32)
    return lambda x: shape(x + pushes @ np.sin(waves @ x + phases))


def rod(rng, ndim) -> Shape:
    way, radius = directions(rng, 1, ndim)[0], rng.uniform(0.18, 0.55)
    return capsule(-0.7 * way, 0.7 * way, radius, radius * rng.uniform(0.6, 1.2))


def winding(rng, ndim) -> Shape:
    """A long tube that turns and swells."""
    ways = np.cumsum(directions(rng, 4, ndim) * np.float32([[1], *[[rng.uniform(0.2, 1)]] * 3]), axis=0)
    joints = np.cumsum([np.zeros(ndim), *(0.55 * ways / np.linalg.norm(ways, axis=1, keepdims=True))], axis=0)
    joints -= joints[1:4].mean(axis=0)
    radii = (
        rng.uniform(0.14, 0.36) * np.exp(np.linspace(-1, 1, 5) * rng.uniform(0, 0.5) + rng.normal(0, 0.15, 5))
    ).tolist()
    return union([capsule(*joints[n : n + 2], *radii[n : n + 2]) for n in range(4)], 0.02)


def jointed(rng, ndim) -> Shape:
    """A trunk with thin limbs, some of which bend or end in a knob."""
    spine, girth = directions(rng, 1, ndim)[0] * rng.uniform(0.25, 0.7), float(log_uniform(rng, 0.08, 0.38))
    parts = [capsule(-spine, spine, girth, girth * rng.uniform(0.6, 1.3))]
    for way in directions(rng, rng.integers(2, 6), ndim):
        root, radius = spine * rng.choice([-1, 1, rng.uniform(-1, 1)]), float(log_uniform(rng, 0.04, 0.16))
        knee = root + way * rng.uniform(0.3, 0.65)
        parts.append(capsule(root, knee, 1.4 * radius, radius))
        if (ending := rng.random()) < 0.4:
            parts.append(capsule(knee, knee + 0.25 * (way + 0.8 * directions(rng, 1, ndim)[0]), radius, 0.7 * radius))
        elif ending < 0.6:
            parts.append(ellipsoid(rng, ndim, knee, rng.uniform(0.15, 0.3)))
    return union(parts, 0.02)


def branched(rng, ndim) -> Shape:
    """A tree of tapering branches, which may spring from a body."""
    girth, has_body = float(log_uniform(rng, 0.07, 0.2)), rng.random() < 0.6
    parts = [ellipsoid(rng, ndim, radius=rng.uniform(0.25, 0.55))] if has_body else []
    tips = [(np.zeros(ndim), way, girth) for way in directions(rng, rng.integers(2, 5), ndim)]
    while tips and len(parts) < 12:
        root, way, radius = tips.pop(0)
        end = root + way * rng.uniform(0.35, 0.65)
        parts.append(capsule(root, end, radius, 0.75 * radius))
        if np.linalg.norm(end) < 0.9:
            for turn in way + 0.8 * directions(rng, rng.integers(1, 3), ndim):
                tips.append((end, turn / np.linalg.norm(turn), max(0.75 * radius, 0.05)))
    return union(parts, rng.uniform(0.015, 0.06))


def sheet(rng, ndim) -> Shape:
    """A curved plate of uneven thickness."""
    normal, across = directions(rng, 2, ndim)
    outline, half = ellipsoid(rng, ndim, radius=1.2, thinnest=0.6), float(log_uniform(rng, 0.07, 0.22))
    bowl, fold, wedge = rng.normal(0, (0.35, 0.5, 0.3)).tolist()

    def depth(x):
        height = normal @ x + bowl * ((x**2).sum(0) - 0.5) + fold * ((across @ x) ** 2 - 0.3)
        return np.minimum(half * (1 + wedge * (across @ x)) - np.abs(height), outline(x))

    return depth


def hollow(rng, ndim) -> Shape:
    """Shells, cups and pipes."""
    body, wall = KINDS[rng.integers(4)](rng, ndim), rng.uniform(0.1, 0.3)
    shift, opening = 0.5 * wall * rng.random() * directions(rng, 1, ndim).T, directions(rng, 1, ndim)[0]
    low, high = np.where(rng.random(2) < 0.45, rng.uniform(0.1, 0.6, 2), 9).tolist()
    return lambda x: np.minimum.reduce([body(x), wall - body(x + shift), opening @ x + low, high - opening @ x])


def ragged(rng, ndim) -> Shape:
    """A body with bays and outgrowths on several scales."""
    body, frequencies = KINDS[rng.integers(4)](rng, ndim), log_uniform(rng, 3, 16, (14, 1))
    waves = np.float32(directions(rng, 14, ndim) * frequencies)
    heights, phases = np.float32(rng.uniform(0.1, 0.3) / frequencies.T**0.8), np.float32(rng.uniform(0, 7, (14, 1)))
    return lambda x: body(x) + (heights @ np.sin(waves @ x + phases))[0]


def tube(rng, ndim) -> Shape:
    """A long, slender vessel, which often runs along the first axis."""
    way = directions(rng, 1, ndim)[0] + np.eye(ndim)[0] * rng.choice([0, 2, 5])
    joints = np.outer(np.linspace(-1.2, 1.2, 5), way / np.linalg.norm(way))
    joints += np.outer([-1, 0.3, 0.7, 0.3, -1], directions(rng, 1, ndim)[0]) * log_uniform(rng, 0.03, 0.5)
    radii = (log_uniform(rng, 0.1, 0.3) * np.exp(rng.normal(0, 0.1, 5))).tolist()
    return union([capsule(*joints[n : n + 2], *radii[n : n + 2]) for n in range(4)], 0.01)


def arched(rng, ndim) -> Shape:
    """A body with a handle, from which spurs stand out."""
    ahead, side = np.linalg.qr(rng.normal(size=(ndim, ndim)) + rng.choice([0, 9]) * np.eye(ndim)[::-1])[0].T[:2]
    radius, girth = rng.uniform(0.3, 0.5), rng.uniform(0.08, 0.16)
    joints = [0.25 * ahead + radius * (np.cos(a) * ahead + np.sin(a) * side) for a in np.linspace(-2.4, 2.4, 5)]
    parts = [ellipsoid(rng, ndim, -0.5 * ahead, rng.uniform(0.45, 0.7), 0.6)]
    parts += [capsule(*joints[n : n + 2], girth, girth) for n in range(4)]
    for joint in rng.permutation(joints)[: rng.integers(4)]:
        parts.append(capsule(joint, 1.6 * joint + 0.3 * directions(rng, 1, ndim)[0], girth, 0.7 * girth))
    return union(parts, 0.03)


def webbed(rng, ndim) -> Shape:
    """A cell that has spread on glass: a few tips, blunt or sharp, with hollow arcs between them."""
    ways, girth = directions(rng, rng.integers(2, 7), ndim), rng.uniform(0.12, 0.4)
    ways[1] = 0.4 * ways[1] - 0.8 * ways[0]
    tips = ways * rng.uniform(0.5, 1.25, (len(ways), 1))
    parts = [capsule(0.15 * tip, tip, girth, float(log_uniform(rng, 0.02, 0.3))) for tip in tips]
    return union(parts, rng.uniform(0.04, 0.11))


def flattened(rng, ndim, shape) -> Shape:
    way, factor = directions(rng, 1, ndim), rng.uniform(1.2, 2.2)
    matrix = np.float32(np.eye(ndim) + (factor - 1) * way.T @ way)
    return lambda x: shape(matrix @ x) / factor**0.5


KINDS = (
    ellipsoid,
    rod,
    polytope,
    lobed,
    bitten,
    bent,
    limbed,
    winding,
    jointed,
    branched,
    sheet,
    hollow,
    ragged,
    tube,
    arched,
    webbed,
)


def random_shape(rng, ndim, odds, roughness) -> Shape:
    """`odds` are those of the first KINDS."""
    kind = KINDS[rng.choice(len(odds), p=np.divide(odds, sum(odds)))]
    shape = flattened(rng, ndim, kind(rng, ndim)) if rng.random() < 0.3 else kind(rng, ndim)
    return warped(rng, ndim, shape, rng.uniform(0.1, 1) * roughness)
