import pytest

from layerbook.model.units import counted, human, listed


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (13_300_698.667, "us", "13.3 s"),
        (999.6, "us", "1 ms"),
        (0.25, "us", "0.25 µs"),
        (117_597_440, "bytes", "118 MB"),
        (-2048, "bytes", "−2.05 kB"),
        (252_058_616_704, "flops", "252 GFLOP"),
        (5948.5, "gflops", "5.95 TFLOP/s"),
        (41.741, "pct", "41.7%"),
        (0.01, "pct", "<0.1%"),
        (1500, "change_us", "+1.5 ms"),
        (12345, "count", "12,345"),
        (12345, "id", "12345"),
        (None, "us", "–"),
        (float("nan"), "bytes", "–"),
    ],
)
def test_numbers_read_as_a_person_writes_them(value, unit, text):
    assert human(value, unit) == text


def test_counts_and_lists():
    assert [counted(1, "layer"), counted(1204, "layer")] == ["1 layer", "1,204 layers"]
    assert [listed(list("a")), listed(list("abc")), listed(list("abcde"), 3)] == ["a", "a, b and c", "a, b and 3 more"]
