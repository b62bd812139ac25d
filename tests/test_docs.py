import doctest
import inspect
import re

import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client
from matplotlib import pyplot

from tests import reference
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = {page.name: re.findall(r"```python\n(.*?)```", page.read_text(), re.S) for page in PAGES}


@pytest.mark.filterwarnings("ignore:::mlflow")
@pytest.mark.parametrize("page", [page for page, blocks in CODE.items() if blocks])
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    # Worker processes take long to start, and `test_dask` has them.
    monkeypatch.setattr(
        "dask.distributed.Client",
        lambda **given: Client(**given | {"n_workers": 1}, processes=False),
    )
    # The STAR file is not shipped, so the example reads generated rows with its columns.
    rng = np.random.default_rng(0)
    star = {"cltype": ["small", "reg"] * 50, "exp": rng.random(100), "ach_score": rng.random(100)}
    (tmp_path / "data").mkdir()
    pd.DataFrame(star).to_csv("data/star_kindergarten.csv")
    exec(compile("\n".join(CODE[page]), page, "exec"), {})
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_reference_is_current():
    assert reference.PATH.read_text() == reference.render(), "run python -m tests.reference"


PUBLIC = dict(reference.public())


@pytest.mark.usefixtures("few_relus")
@pytest.mark.parametrize("name", PUBLIC)
def test_each_public_name_has_an_example_that_runs(name):
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    pyplot.close("all")
    assert attempted > failed == 0


@pytest.mark.parametrize("name", PUBLIC)
def test_each_public_function_says_what_it_returns(name):
    thing = PUBLIC[name]
    functions = dict(reference.methods(thing)) if inspect.isclass(thing) else {name: thing}
    assert not [name for name, function in functions.items() if "Returns\n" not in function.__doc__]
