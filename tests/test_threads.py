import threading

import pytest

from napari_graphseg.native import in_parallel


def test_nested_calls_keep_their_order():
    table = in_parallel(lambda row: in_parallel(lambda column: (row, column), range(9), 4), range(20), 4)
    assert table == [[(row, column) for column in range(9)] for row in range(20)]


def test_items_run_side_by_side():
    meeting = threading.Barrier(2, timeout=60)
    assert sorted(in_parallel(lambda _: meeting.wait(), range(2), 2)) == [0, 1]


def test_the_first_error_is_raised_and_the_rest_is_left():
    begun = []

    def work(item):
        begun.append(item)
        raise ValueError(item)

    with pytest.raises(ValueError, match="0"):
        in_parallel(work, range(100), 2)
    assert len(begun) <= 2
