import numpy as np

from layerbook.analysis.graph.host_time import HostTime


class Added:
    """An edit that counts how often it is made."""

    def __init__(self, time_ns):
        self.time_ns, self.uses = time_ns, 0

    def __call__(self, slice_ns):
        self.uses += 1
        return slice_ns + self.time_ns


def host():
    return HostTime(np.array([1.0, 2, 3, 4]), stops=np.array([0, 1, 4]))


def test_the_sums_after_one_series_of_edits_are_worked_out_once():
    recorded, ten = host(), Added(10)
    first, second = (recorded.edited(ten, ten) for _ in range(2))
    assert first.to_stops_ns.tolist() == second.to_stops_ns.tolist() == [0, 11, 50]
    assert ten.uses == 1
    assert second.slice_ns.tolist() == [11, 12, 13, 14]
    assert recorded.to_stops_ns.tolist() == [0, 1, 10]


def test_an_edit_after_another_has_sums_of_its_own():
    recorded, ten = host(), Added(10)
    once = recorded.edited(ten, ten)
    assert once.to_stops_ns[-1] == 50
    assert once.edited(ten, ten).to_stops_ns[-1] == 90


def test_a_new_edit_does_not_get_the_sums_of_one_that_is_gone():
    recorded = host()
    for time_ns in range(20):  # Python soon puts a new object where an old one was
        edit = Added(time_ns)
        assert recorded.edited(edit, edit).to_stops_ns[-1] == 10 + 4 * time_ns


def test_any_number_of_edits_may_be_pending():
    edited, one = host(), Added(1)
    for _ in range(2000):
        edited = edited.edited(one, one)
    assert edited.to_stops_ns[-1] == 10 + 4 * 2000
