import numpy as np
import pytest

from helpers import layers_csv, write
from layerbook.analysis.history import shifts_in
from layerbook.build import build_site
from layerbook.report.addresses import model_folder


def noisy(levels, noise, seed=0):
    return (np.array(levels) * np.random.default_rng(seed).lognormal(0, noise, len(levels))).tolist()


def test_each_lasting_change_is_found_where_it_happened():
    shifts = shifts_in(noisy([100] * 10 + [120] * 8 + [90] * 12, 0.02))
    assert [(shift.after.start, shift.is_gradual) for shift in shifts] == [(10, False), (18, False)]
    assert [shift.ratio for shift in shifts] == pytest.approx([1.2, 0.75], rel=0.03)


@pytest.mark.parametrize("noise", [0, 0.005, 0.02])
@pytest.mark.parametrize("flat", [0, 10])
def test_twenty_slowdowns_of_one_percent_show(noise, flat):
    levels = [100] * flat + [100 * 1.01**n for n in range(21)] + [100 * 1.01**20] * flat
    ratios = [shift.ratio for shift in shifts_in(noisy(levels, noise))]
    assert min(ratios) > 1
    assert 1.1 < np.prod(ratios) < 1.25


@pytest.mark.parametrize("place", [0, 7, 14])
def test_one_outlier_is_no_change(place):
    times = noisy([100] * 15, 0.01)
    times[place] *= 2
    assert shifts_in(times) == []


@pytest.mark.parametrize("length", [6, 20, 100])
def test_noise_alone_seldom_gives_a_change(length):
    assert sum(bool(shifts_in(noisy([100] * length, 0.05, seed))) for seed in range(200)) <= 10


@pytest.mark.parametrize(
    ("later", "moved"),
    [
        (layers_csv(conv3=3000), "“conv3”, +2 ms"),
        (layers_csv(**{f"conv{n}": 1200 for n in range(6)}), "convolution, +1.2 ms"),
        (layers_csv(everything=1.5), "every family, so it may be the machine"),
    ],
    ids=["layer", "family", "all"],
)
def test_a_models_page_names_the_commits_and_what_moved(tmp_path, later, moved):
    files = {f"c{n}.csv": later if n > 3 else layers_csv() for n in range(8)}
    site = build_site(write(tmp_path, files | {".meta.yml": "model: net\npath_pattern: '{commit}'\nlatency_us: 50000"}))
    page = site.files[f"{model_folder('net')}/index.md"].decode()
    assert ("c3 to c4" in page, moved in page) == (True, True)
