"""Files of every released format open whole. They are never written again: version_N.json has what they held."""

import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import umgpy as umg

CASES = {
    f"{listing.stem}/{name}.json": expected
    for listing in sorted(Path(__file__).parent.glob("version_*.json"))
    for name, expected in json.loads(listing.read_text(encoding="utf-8")).items()
}


@pytest.mark.parametrize("name", CASES)
def test_an_old_file_means_what_it_meant(name):
    expected, opened = CASES[name], umg.load(Path(__file__).parent / name)
    data = umg.datasets.load(expected["data"])
    if isinstance(opened, umg.Model):
        assert umg.fit(opened, data).loglik == approx(expected["loglik"], abs=1e-3)
        return
    table = opened.tidy()
    assert table["name"].tolist() == expected["names"]
    assert (table["estimate"].tolist(), table["se"].tolist()) == (approx(expected["estimate"]), approx(expected["se"]))
    assert np.ravel(opened.predict(data[:3], effects="average")) == approx(expected["predicted"])
    assert umg.load(Path(__file__).parent / name, data).basis.has_rows
    if opened.method != "NUTS":
        assert umg.fit(opened.model, data).loglik == approx(expected["loglik"], abs=1e-3)
