import pytest

import layerbook
from helpers import INCEPTION, make_run
from layerbook.analysis.devices import find_device
from layerbook.analysis.roofline import NoRoof, roof_of
from layerbook.analysis.scopes import module_tree, top_modules


@pytest.mark.parametrize(
    ("reported", "name"),
    [
        ("Tesla_V100-SXM2-16GB", "V100 SXM2"),
        ("Tesla V100S-PCIE-32GB", "V100S PCIe"),
        ("NVIDIA A100-SXM4-80GB", "A100 SXM4 80GB"),
        ("NVIDIA A100 80GB PCIe", "A100 PCIe 80GB"),
        ("NVIDIA H100 80GB HBM3", "H100 SXM"),
        ("AMD Instinct MI300X VF", "MI300X"),
        ("NVIDIA L40S", "L40S"),
        ("A100", None),
        ("NVIDIA A10G", None),
        ("NVIDIA L40", None),
        ("NVIDIA RTX A6000", None),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", None),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", None),
    ],
)
def test_devices_by_their_drivers_names(reported, name):
    assert getattr(find_device(reported), "name", None) == name


def test_the_v100s_ridge_is_the_papers():
    assert round(roof_of(layerbook.load(INCEPTION)).ridge, 2) == 17.44


@pytest.mark.parametrize(
    ("facts", "tflops", "roof_tflops"),
    [
        ({"precision": "bf16"}, 1, 312),
        ({"precision": "fp32"}, 10, 19.5),
        ({"precision": "fp32"}, 60, 156),
        ({"precision": "int8"}, 1, None),
        ({"precision": "int8", "peak_gflops": 624_000}, 1, 624),
        ({"device": "GPU"}, 1, None),
    ],
)
def test_the_roof_fits_the_precision(facts, tflops, roof_tflops):
    rows = [("mm", "MatMul", 1000, tflops * 1e9)]
    roof = roof_of(make_run(rows, "name type duration_us flops", {"device": "A100-SXM4-40GB", **facts}))
    assert isinstance(roof, NoRoof) if roof_tflops is None else roof.gflops == roof_tflops * 1000


@pytest.mark.parametrize("mark", "/._")
def test_the_module_tree_adds_up(mark):
    names = {"net s1 conv": 1, "net s1 relu": 2, "net s2 conv": 4, "net s2 relu": 8, "net head fc": 16}
    run = make_run([(name.replace(" ", mark), None, time) for name, time in names.items()])
    tree = module_tree(run)
    assert (tree.label, tree.duration_us) == ("net", 31)
    assert {child.label: child.duration_us for child in tree.children.values()} == {
        "s1": 3,
        "s2": 12,
        f"head{mark}fc": 16,
    }
    assert top_modules(run) == ["s1", "s1", "s2", "s2", "head"]


def test_flat_names_make_no_tree():
    assert module_tree(make_run([("a", None, 1), ("b", None, 1)])) is None
