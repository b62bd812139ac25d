import ast

import pytest

import sqr_oc
from tests.helpers import ROOT, run_python

LAYERS = [
    *("exceptions", "_defaults", "_persistence", "_support", "distributions", "_data", "_targets"),
    *("_features", "_torch", "_sqr", "_ensemble", "_certificates", "_uncertainty"),
    *("_calibration", "_tasks", "nn", "_fitting", "_forecast", "_wrappers", "_estimators"),
    *("metrics", "_inspection", "plots", "causal", "_onnx", "_legacy"),
]


def imports(layer):
    package = ROOT / "sqr_oc"
    for path in [*package.glob(f"{layer}.py"), *package.glob(f"{layer}/*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield node.module.split(".")
            elif isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)


def test_every_part_has_a_layer():
    names = {path.stem for path in (ROOT / "sqr_oc").iterdir()}
    assert {name for name in names if not name.startswith("__")} - {"py"} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_up(layer):
    used = {parts[1] for parts in imports(layer) if parts[0] == "sqr_oc"}
    assert used <= set(LAYERS[: LAYERS.index(layer) + 1])


@pytest.mark.parametrize("layer", LAYERS)
def test_libraries_stay_in_their_layers(layer):
    libraries = {parts[0] for parts in imports(layer)}
    assert ("torch" in libraries) == (layer in ("_torch", "_sqr", "_certificates"))
    assert "sklearn" not in libraries or layer not in ("nn", "distributions")


def test_only_public_scikit_learn_modules_are_imported():
    used = [parts for layer in LAYERS for parts in imports(layer) if parts[0] == "sklearn"]
    assert not [parts for parts in used if any(part.startswith("_") for part in parts)]


def test_public_modules_load_on_first_use():
    assert sqr_oc.metrics.coverage([1], [[0, 2]]) == 1
    with pytest.raises(AttributeError, match="nothing"):
        _ = sqr_oc.nothing


def test_quick_start():
    printed = run_python("import runpy; runpy.run_module('sqr_oc', run_name='__main__')")
    assert 80 < float(printed.split("coverage ")[1].split("%")[0]) < 98
    assert "flagged as unfamiliar. Attributed to: bmi" in printed
