"""The shared contracts, on the blend that users get."""

import inspect

import pytest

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
