"""Sums by group against a plain loop, for every arrangement of the members that takes its own route."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from umgpy.data.binding.units import read_ids
from umgpy.grouping import Grouping, InRuns

RNG = np.random.default_rng(0)
CODES = {
    "few": RNG.permutation(np.arange(40) % 5),
    "scattered": RNG.permutation(np.arange(900) % 70),
    "short runs": np.arange(900) // 3,
    "runs": np.repeat(np.arange(30), RNG.integers(1, 60, 30)),
    "runs that recur": np.repeat(RNG.permutation(np.arange(60) % 20), RNG.integers(5, 30, 60)),
    "very long runs": np.repeat([2, 0, 1, 0], [3000, 1, 2500, 1200]),
    "many runs": np.arange(9000) // 30,
    "many scattered": np.arange(9000) % 300,
    "one each": np.arange(300),
}


def plain_sum(codes, count, values):
    return np.stack([values[..., codes == group].sum(axis=-1) for group in range(count)], axis=-1)


@pytest.mark.parametrize("name", CODES)
@pytest.mark.parametrize("spacing", [1, 2], ids=["every group in use", "empty groups"])
def test_sums_and_products_add_up_over_any_spans(name, spacing):
    codes, rng = CODES[name] * spacing, np.random.default_rng(1)
    groups, values, factor = (
        Grouping(codes, codes.max() + 1),
        rng.normal(size=(3, len(codes))),
        rng.normal(size=len(codes)),
    )
    assert_allclose(groups.sum(values), plain_sum(codes, groups.count, values), atol=1e-11)
    assert_array_equal(groups.sizes, np.bincount(codes))
    total, cuts = np.zeros((2, 3, groups.count)), [0, 1, *np.sort(rng.choice(len(codes) - 2, 4, False) + 2), len(codes)]
    for start, stop in pairwise(cuts):
        groups.add_products(total, [None, factor[start:stop]], values[:, start:stop], start)
    assert_allclose(total, plain_sum(codes, groups.count, np.array([values, values * factor])), atol=1e-11)


@pytest.mark.parametrize("name", CODES)
@pytest.mark.parametrize("row", range(3))
def test_products_made_in_place_may_have_their_factor_among_the_values(name, row):
    codes = CODES[name]
    groups, values = Grouping(codes, codes.max() + 1), np.random.default_rng(2).normal(size=(3, len(codes)))
    expected = plain_sum(codes, groups.count, np.array([values, values * values[1], values * values[row]]))
    groups.add_products(total := np.zeros(expected.shape), [None, values[1], values[row]], values, overwrite=True)
    assert_allclose(total, expected, atol=1e-11)


@pytest.mark.parametrize("order", [np.sort, RNG.permutation])
def test_more_groups_than_the_cache_holds(order):
    codes, values = order(np.arange(700_000) % 70_000), RNG.normal(size=700_000)
    groups = Grouping(codes, 70_000)
    assert_allclose(groups.sum(values), np.bincount(codes, values), atol=1e-11)
    assert_array_equal(groups.firsts, np.unique(codes, return_index=True)[1])


@pytest.mark.parametrize("name", CODES)
@pytest.mark.parametrize("share", [0, 0.02, 0.9])
def test_ids_follow_the_rows_that_are_kept(name, share):
    values = np.where(CODES[name] == 1, np.nan, 3 * CODES[name])
    rows = np.flatnonzero(np.random.default_rng(3).random(len(values)) < share)
    for order in (rows, rows[::-1]):
        kept = read_ids("id", pd.Series(values)).take(order)
        assert_array_equal(np.append(kept.labels, np.nan)[kept.codes], values[order])
        assert kept.labels.tolist() == sorted(set(values[order][~np.isnan(values[order])]))
        assert kept.has_gaps == np.isnan(values[order]).any()


@pytest.mark.parametrize("name", CODES)
def test_first_members_and_common_values(name):
    codes = CODES[name]
    groups = Grouping(codes, codes.max() + 1)
    assert_array_equal(groups.firsts, np.unique(codes, return_index=True)[1])
    values = codes * 1.5
    assert_array_equal(groups.common(values), np.arange(groups.count) * 1.5)
    values[-1] += 1
    assert (groups.common(values) is None) == (groups.sizes[codes[-1]] > 1)


def test_a_grouping_known_by_its_runs_gives_the_same_codes():
    codes = CODES["runs that recur"]
    groups, members = InRuns(Grouping(codes, 20).runs, len(codes)), RNG.permutation(len(codes))
    assert_array_equal(groups.of(members), codes[members])
    assert_array_equal(groups.sizes, np.bincount(codes))
    assert "codes" not in vars(groups)
    assert_array_equal(groups.codes, codes)
