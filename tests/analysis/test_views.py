import pytest

from helpers import make_run
from layerbook.analysis.module_tree import module_tree
from layerbook.analysis.scopes import top_modules


@pytest.mark.parametrize("mark", "/._")
def test_the_module_tree_adds_up(mark):
    names = {"net s1 conv": 1, "net s1 relu": 2, "net s2 conv": 4, "net s2 relu": 8, "net head fc": 16}
    run = make_run([(name.replace(" ", mark), None, time) for name, time in names.items()])
    tree = module_tree(run)
    assert (tree.label, tree.duration_us) == ("net", 31)
    assert {child.label: child.duration_us for child in tree.children} == {
        "s1": 3,
        "s2": 12,
        f"head{mark}fc": 16,
    }
    assert top_modules(run) == ["s1", "s1", "s2", "s2", "head"]


def test_in_a_tie_a_module_goes_by_its_own_first_family():
    layers = [("a/conv", "Conv", 50), ("a/relu", "Relu", 5), ("b/relu", "Relu", 10), ("b/conv", "Conv", 10)]
    assert [child.family for child in module_tree(make_run(layers)).children] == ["convolution", "activation"]


def test_flat_names_make_no_tree():
    assert module_tree(make_run([("a", None, 1), ("b", None, 1)])) is None
