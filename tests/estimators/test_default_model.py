"""The shared contracts, on the blend that users get."""

import inspect

import numpy as np
import pytest
import sklearn

from tests import helpers
from tests.estimators import test_shared_tables, test_shared_targets

CONTRACTS = [
    test
    for module in (test_shared_tables, test_shared_targets)
    for name, test in vars(module).items()
    if name.startswith("test_") and [*inspect.signature(test).parameters] == ["name"]
]


@pytest.mark.parametrize("contract", CONTRACTS, ids=lambda test: test.__name__)
def test_contract(contract, monkeypatch):
    def blend(**settings):
        return helpers.quick(**{"effort": "auto", "max_iter": None} | settings)

    for table in (helpers.ESTIMATORS, helpers.SUPERVISED, helpers.REGRESSORS):
        monkeypatch.setitem(table, "blend", blend)
    contract("blend")


SETTINGS = [
    {"transform_output": "pandas", "enable_metadata_routing": True, "assume_finite": True},
    {"transform_output": "polars", "skip_parameter_validation": True, "working_memory": 1},
]
if "sparse_interface" in sklearn.get_config():
    SETTINGS[1]["sparse_interface"] = "sparray"


@pytest.mark.usefixtures("few_relus")
@pytest.mark.parametrize("settings", SETTINGS, ids=lambda one: one["transform_output"])
@pytest.mark.parametrize("contract", CONTRACTS, ids=lambda test: test.__name__)
def test_contract_under_global_settings(contract, settings):
    """The contracts take the estimators in turn."""
    marks = getattr(contract, "pytestmark", [test_shared_tables.pytestmark])
    names, turn = [*marks[0].args[1]], CONTRACTS.index(contract) + 3 * SETTINGS.index(settings)
    with sklearn.config_context(**settings):
        contract(names[turn % len(names)])


@pytest.mark.usefixtures("few_relus")
@pytest.mark.parametrize("name", helpers.ESTIMATORS)
def test_global_settings_change_no_answer(name):
    X, y = helpers.mixed(150)
    X["note"] = [f"seen {i % 7} of {i % 5} times by team {i % 3}" for i in range(150)]
    expected = helpers.answers(helpers.fit(name, X, y), X)
    for settings in SETTINGS:
        with sklearn.config_context(**settings):
            np.testing.assert_allclose(helpers.answers(helpers.fit(name, X, y), X), expected)
