import itertools

import numpy as np
import pytest
from movies import dividing_cells
from scipy import sparse

import napari_graphseg as gs
from napari_graphseg.instances.kind import kind_of
from napari_graphseg.tracking import solver, tracker
from napari_graphseg.tracking.events import Events
from napari_graphseg.tracking.habits import drift

# Cell 1 divides into frame 3, cell 2 goes by, and cell 3 enters in frame 4.
PATHS = {
    1: {frame: (30, 36 + frame) for frame in range(3)},
    2: {frame: (70, 20 + 4 * frame) for frame in range(7)},
    3: {frame: (60, 95 - 6 * (frame - 4)) for frame in range(4, 7)},
    4: {frame: (30, 31 - frame) for frame in range(3, 7)},
    5: {frame: (30, 45 + frame) for frame in range(3, 7)},
}


def scene(depth=None):
    truth, (y, x) = np.zeros((7, 96, 96), np.uint8), np.indices((96, 96))
    heights = np.zeros(1) if depth is None else 2 * (np.arange(depth) - depth // 2)
    truth = truth[:, None].repeat(len(heights), axis=1)
    for cell, path in PATHS.items():
        for frame, (row, column) in path.items():
            squares = heights[:, None, None] ** 2 + (y - row) ** 2 + (x - column) ** 2
            truth[frame][squares < (40 if cell > 3 else 70)] = cell
    truth = truth[:, 0] if depth is None else truth
    return (truth > 0) + np.random.default_rng(0).normal(0, 0.05, truth.shape), truth


FRAMES, TRUTH = scene()


@pytest.fixture
def untuned(monkeypatch):
    """Size and look alone, which spares the seconds of tuning."""
    monkeypatch.setattr(tracker, "kind_for", lambda volume, example, *_: kind_of([(volume, example.labels)])[0])


def ids_on(labels, cell):
    return [int(labels[frame][place]) for frame, place in PATHS[cell].items()]


def only(frame, cell, name=None):
    return (TRUTH[frame] == cell) * (name or cell)


def assert_true_lineage(labels, parents):
    names = {cell: set(ids_on(labels, cell)) for cell in PATHS}
    assert all(len(own) == 1 for own in names.values())
    assert len(set.union(*names.values()) - {0}) == 5
    assert parents == {min(names[4]): min(names[1]), min(names[5]): min(names[1])}


def test_a_generated_lineage_is_recovered():
    movie = dividing_cells(1, length=8, count=12)
    tracks = gs.track(movie.frames, movie.labels[0])
    names = {cell: np.bincount(tracks.labels[movie.labels == cell]).argmax() for cell in np.unique(movie.labels)}
    at_border = {*movie.labels[:, [0, -1]].ravel(), *movie.labels[:, :, [0, -1]].ravel()}
    inside = {(names[cell], names[mother]) for cell, mother in movie.parents.items() if not {cell, mother} & at_border}
    assert len(inside) >= 4
    assert inside <= tracks.parents.items() <= {(names[cell], names[mother]) for cell, mother in movie.parents.items()}
    assert (tracks.labels[0] == movie.labels[0])[movie.labels[0] > 0].all()
    assert tracks.gap == 0
    assert all(0 <= link.probability <= 1 for link in tracks.links)


@pytest.mark.usefixtures("untuned")
class TestScene:
    @pytest.mark.parametrize(("start", "direction"), [(0, "both"), (4, "both"), (6, "backwards")])
    def test_any_frame_gives_the_whole_lineage(self, start, direction):
        tracks = gs.track(FRAMES, {start: only(start, 2)}, direction=direction)
        assert_true_lineage(tracks.labels, tracks.parents)
        assert [(link.event, link.frame) for link in tracks.links if link.source == 0] == [("start", 4)]
        assert all(link.source_frame == link.frame - 1 for link in tracks.links if link.source)

    def test_volumes(self):
        frames, truth = scene(depth=11)
        tracks = gs.track(frames, truth[0], spacing=(2, 1, 1))
        assert_true_lineage(tracks.labels[:, 5], tracks.parents)

    def test_only_given_cells_and_their_descendants(self):
        forwards = gs.track(FRAMES, only(0, 1), only_given=True)
        assert set(np.unique(forwards.labels)) == {0, 1, *forwards.parents}
        assert len(forwards.parents) == 2
        backwards = gs.track(FRAMES, {6: only(6, 4)}, only_given=True, direction="backwards")
        assert [frame.max() for frame in backwards.labels] == [0, 0, 0, 4, 4, 4, 4]
        assert not backwards.parents

    def test_a_blank_frame_is_bridged(self):
        frames = FRAMES.copy()
        frames[5] = 0
        assert ids_on(gs.track(frames, TRUTH[0]).labels, 2) == [2, 2, 2, 2, 2, 0, 2]

    def test_one_id_is_one_cell_however_far(self):
        tracks = gs.track(FRAMES, {0: TRUTH[0], 2: only(2, 1, 2) + only(2, 2, 1)})
        assert ids_on(tracks.labels, 2)[2:] == [1] * 5
        assert set(tracks.parents.values()) == {2}
        undivided = gs.track(FRAMES, {0: TRUTH[0], 6: only(6, 4, 1)})
        assert ids_on(undivided.labels, 4) == [1] * 4
        assert 1 not in undivided.parents.values()

    def test_a_cell_given_late_has_that_id_throughout(self):
        assert ids_on(gs.track(FRAMES, {0: only(0, 1), 4: only(4, 2, 9)}).labels, 2) == [9] * 7

    @pytest.mark.parametrize("direction", ["forwards", "backwards"])
    def test_a_stated_division_holds(self, direction):
        given = {0: TRUTH[0], 4: only(4, 2, 8) + only(4, 3, 9), 6: only(6, 4)}
        tracks = gs.track(FRAMES, given, corrections=gs.Corrections(parents={8: 2, 9: 2}), direction=direction)
        assert tracks.parents[8] == tracks.parents[9] == 2
        assert ids_on(tracks.labels, 2) == [2] * 4 + [8] * 3

    def test_corrections_change_only_what_they_bear_on(self):
        before = gs.track(FRAMES, TRUTH[0], first_id=20)
        corrections = gs.Corrections(ends={2: 1}, rejected={frame: TRUTH[frame] == 3 for frame in PATHS[3]})
        after = gs.track(FRAMES, TRUTH[0], corrections=corrections, previous=before.labels)
        assert not (after.labels[2:] == 2).any()
        assert not after.labels[TRUTH == 3].any()
        assert after.parents == before.parents
        assert all(ids_on(after.labels, cell) == ids_on(before.labels, cell) for cell in (1, 4, 5))

    def test_frames_are_read_as_they_are_needed(self):
        read = set()

        class Endless:
            def __len__(self):
                return 10**9

            def __getitem__(self, frame):
                read.add(frame)
                return FRAMES[0]

        assert [step.frame for step in itertools.islice(gs.track_frames(Endless(), TRUTH[0]), 2)] == [0, 1]
        assert read == set(range(6))

    def test_one_frame_and_empty_frames(self):
        assert (gs.track(FRAMES[:1], TRUTH[0]).labels == TRUTH[:1]).all()
        assert not gs.track([FRAMES[0], *np.zeros((6, 96, 96))], TRUTH[0]).labels[1:].any()


@pytest.mark.parametrize(
    ("corrections", "message"),
    [
        (gs.Corrections(parents={7: 1}), "names cell 7"),
        (gs.Corrections(parents={2: 1}), "Cell 1 is given in frame 0, but ends or divides"),
        (gs.Corrections(ends={1: 99}), "names frame 99"),
    ],
)
def test_impossible_corrections_are_refused(corrections, message):
    with pytest.raises(gs.InputError, match=message):
        gs.track(FRAMES, TRUTH[0], corrections=corrections)


def test_a_jolt_of_the_view_is_found():
    rng = np.random.default_rng(0)
    places = rng.uniform(0, 30, (40, 2))
    assert drift(places, places + rng.normal((4, -3), 0.2, places.shape)) == pytest.approx((4, -3), abs=0.15)


def random_problem(rng):
    """Three frames of three cells, of which the last may be the union of the others."""
    rows = [(a, b, -1) for a in range(6) for b in range(a // 3 * 3 + 3, 9)]
    rows += [(a, b, c) for a in range(6) for b, c in itertools.combinations(range(a // 3 * 3 + 3, a // 3 * 3 + 6), 2)]
    rows = np.array(rows)
    rows = rows[np.argsort(rng.random(len(rows)) - 0.3 * (rows[:, 2] >= 0))[:11]]
    overlaps = np.zeros((2, 9))
    overlaps[0, [3, 5]] = overlaps[1, [4, 5]] = rng.integers(2)
    events = Events(rows, rng.normal(0, 3, len(rows)))
    return solver.Problem(
        rng.normal(-1, 2, 9), *rng.uniform(0, 5, (2, 9)), np.arange(9) < 1, sparse.csr_array(overlaps), events
    )


def energies(problem, cells, events):
    """(choices of cells, choices of events), infinite where they do not fit together."""
    rows = problem.events.rows
    leaving, arriving = (events @ (own[..., None] == np.arange(9)).sum(axis=1) for own in (rows[:, :1], rows[:, 1:]))
    fits = (np.maximum(leaving, arriving)[None] <= cells[:, None]).all(axis=2)
    fits &= ((cells >= problem.is_forced).all(axis=1) & (problem.overlaps @ cells.T <= 1).all(axis=0))[:, None]
    alone = cells @ (problem.costs + problem.starts + problem.ends)
    linked = events @ problem.events.costs - leaving @ problem.ends - arriving @ problem.starts
    return np.where(fits, alone[:, None] + linked, np.inf)


@pytest.mark.parametrize("reach", [0.0, np.inf])
def test_the_solver_agrees_with_brute_force(reach, monkeypatch):
    searches, milp = [], solver.milp
    monkeypatch.setattr(solver, "REACH", reach)
    monkeypatch.setattr(solver, "milp", lambda *args, **options: searches.append(1) or milp(*args, **options))
    cells, events = (np.array(list(itertools.product((0, 1), repeat=count))) for count in (9, 11))
    for seed in range(30):
        problem = random_problem(np.random.default_rng(seed))
        possible = events[np.isfinite(energies(problem._replace(overlaps=np.zeros((1, 9))), cells[-1:], events)[0])]
        least, found = energies(problem, cells, possible).min(), solver.solve(problem)
        assert found.energy == pytest.approx(energies(problem, 1 * found.cells[None], 1 * found.events[None]).item())
        assert found.lower_bound <= least + 1e-6
        if reach:
            assert found.lower_bound == found.energy == pytest.approx(least)
    assert searches
