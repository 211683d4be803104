import pytest

import layerbook
from helpers import DENSENET, GOOGLENET, INCEPTION, MOBILENET, RESNET, notes, write
from layerbook.analysis.breakdown import by_family
from layerbook.analysis.totals import totals_of
from layerbook.build import build_site


@pytest.mark.parametrize(
    ("file", "announced_rows", "first_index"),
    [(RESNET, 311, 0), (DENSENET, 427, 0), (GOOGLENET, 42, 2), (INCEPTION, 175, 1), (MOBILENET, 117, 1)],
)
def test_every_announced_row_is_read_with_its_own_index(file, announced_rows, first_index):
    run = layerbook.load(file)
    assert run.values("index") == list(range(first_index, first_index + announced_rows))
    assert not notes(run, "warning")


def test_inception_reproduces_the_xsp_paper():
    """The figures that Li et al., IPDPS 2020, print for model 21."""
    run = layerbook.load(INCEPTION)
    totals = totals_of(run)
    assert round(totals.flops / 1e9, 2) == 252.06
    assert (round(totals.dram_read_bytes / 1e9, 2), round(totals.dram_write_bytes / 1e9, 2)) == (7.21, 5.61)
    assert (round(totals.occupancy_pct, 2), round(totals.intensity, 2)) == (41.74, 19.67)
    assert round(totals.gflops_per_s / 1e3, 2) == 5.95
    assert round(100 * totals.gpu_us / totals.step_us, 2) == 79.43


@pytest.mark.parametrize(("file", "printed_share"), [(INCEPTION, 63.7), (MOBILENET, 55.9)])
def test_the_share_of_convolutions_is_the_papers(file, printed_share):
    families = by_family(layerbook.load(file))
    times = families.combined("duration_us")
    assert (families.labels[0], round(100 * times[0] / times.sum(), 1)) == ("convolution", printed_share)


def test_mxnets_zeros_mean_not_recorded():
    assert list(layerbook.load(DENSENET).layers) == ["index", "name", "type", "family", "duration_us", "shape", "flops"]


def test_the_footprint_is_the_highest_use_not_the_sum():
    assert totals_of(layerbook.load(MOBILENET)).peak_memory_bytes == 117_597_440


def test_a_layer_without_kernels_has_no_occupancy_or_bound():
    last = layerbook.load(INCEPTION).layers.iloc[-1]
    assert last[["occupancy_pct", "memory_bound", "intensity"]].isna().all()


def test_a_partial_copy_says_so(load):
    lines = GOOGLENET.read_text().split("\n")
    assert "holds 40 of the 42 rows" in notes(load("\n".join(lines[:12] + lines[14:])), "warning")


@pytest.mark.parametrize(
    ("file", "inferred"),
    [(RESNET, ["MXNet", 1, None]), (GOOGLENET, ["TensorFlow", 1, "CPU"]), (MOBILENET, ["TensorFlow", 64, "GPU"])],
)
def test_facts_are_inferred_from_the_rows(load, file, inferred):
    run = load(file.read_bytes())
    assert [run.fact(name) for name in ("framework", "batch_size", "device")] == inferred
    assert {fact.source for fact in run.facts.values()} == {"inferred"}


LAYER_COLUMNS = "layer_index,layer_name,layer_type,layer_shape,layer_duration (us)"
KERNEL_TABLE = f"""{LAYER_COLUMNS},kernel_name,kernel_duration (us),kernel_flops,kernel_dram_read_bytes,\
kernel_dram_write_bytes,kernel_achieved_occupancy (%),flop_count_sp
1,conv,Conv2D,[[8 4]],100,offsets,10,0,5,5,10,999
1,conv,Conv2D,[[8 4]],100,volta_scudnn,70,600,30,20,50,999
"""


def test_the_kernel_table_alone_counts_each_layer_once(load):
    run = load(KERNEL_TABLE)
    keys = ("duration_us", "gpu_us", "non_gpu_us", "flops", "intensity", "occupancy_pct")
    assert [run.values(key) for key in keys] == [[100], [80], [20], [600], [10], [45]]


def test_the_tables_of_a_folder_make_one_run(tmp_path):
    files = {
        "net/8/layer_info.csv": f"{LAYER_COLUMNS}\n1,conv,Conv2D,[[8 4]],100\n2,out,Reshape,[[32]],5\n",
        "net/8/gpu_kernel_info.csv": KERNEL_TABLE,
        "net/8/layer_aggre_info.csv": "type,occurrences,duration (us)\nConv2D,1,100\n",
        "net/model_info.csv": "model_name,framework_name,using_gpu,batch_size,duration (us)\nnet,TF,true,8,90\n",
    }
    site = build_site(write(tmp_path, files))
    assert (len(site.entries), site.problems, len(site.passed_over)) == (1, [], 2)
    run = layerbook.load(tmp_path / "net/8/layer_info.csv")
    assert (run.values("gpu_us"), run.capture.kernel_launches) == ([80, 0], 2)
    assert (run.fact("model"), run.fact("batch_size")) == ("net", 8)
