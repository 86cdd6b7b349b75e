"""Figures that are merged from chunks, against those of the whole column."""

from functools import reduce
from itertools import combinations_with_replacement
from operator import add

import numpy as np
import pytest

from umgpy.data.binding import tally
from umgpy.data.binding.bases import recurrence
from umgpy.data.fingerprint import fingerprint_from, outcome_sums
from umgpy.data.streaming import tallies


def column_and_chunks(seed):
    rng = np.random.default_rng(seed)
    x = [rng.lognormal(0, 3, 3000), rng.integers(9, size=3000) + 2000.0, np.sort(rng.normal(1e6, 1, 3000))][seed % 3]
    return x, np.split(x, np.unique(rng.integers(1, 3000, size=seed)))


@pytest.mark.parametrize("seed", range(30))
def test_quantiles_are_exact(seed, monkeypatch):
    monkeypatch.setattr(tallies, "_SKETCH_POINTS", 3 + 7 * seed)
    (x, chunks), shares = column_and_chunks(seed), np.linspace(0, 1, 3 + seed % 7)[1:-1]
    brackets = reduce(add, map(tallies.Sketch.of, chunks)).brackets(shares)
    ranks = reduce(add, (tallies.Ranks.of(chunk, brackets) for chunk in chunks))
    np.testing.assert_allclose(ranks.quantiles(shares), np.quantile(x, shares), rtol=1e-14)


@pytest.mark.parametrize("seed", range(9))
def test_a_few_points_give_the_whole_columns_polynomials(seed):
    x, chunks = column_and_chunks(seed)
    rule = reduce(add, (tallies.Quadrature.of(chunk, 4) for chunk in chunks))
    np.testing.assert_allclose(recurrence(rule.points, 3, "x", rule.weights), recurrence(x, 3, "x"), rtol=1e-7)


@pytest.mark.parametrize(("origin", "step"), [(0, 1), (-5, 1), (1e8, 1), (0, 1e-12), (-3, 0.5)])
def test_the_fingerprint_tells_round_numbers_apart(origin, step):
    samples = origin + step * np.array(list(combinations_with_replacement(range(12), 4)), dtype=float)
    assert len({fingerprint_from([outcome_sums(each)]) for each in samples}) == len(samples)


def test_the_fingerprint_ignores_order_chunks_gaps_and_the_sign_of_zero():
    x = np.append(np.random.default_rng(0).normal(size=300_000), 0.0)
    other = np.append([-0.0, np.nan], x[-2::-1])
    assert outcome_sums(x).tolist() == (outcome_sums(other[:7]) + outcome_sums(other[7:])).tolist()


@pytest.mark.parametrize("seed", range(9))
def test_a_columns_figures_add_across_blocks_and_chunks(seed, monkeypatch):
    monkeypatch.setattr(tally, "_SPAN", 17)
    monkeypatch.setattr(tally, "_BLOCK", 170)
    x, chunks = column_and_chunks(seed)
    assert tally.Extremes.of(x).ends == (x.argmin(), x.argmax())
    for parts in ([x], [x[:0], *chunks, x[:0]]):
        extremes, moments = (reduce(add, map(kind.of, parts)) for kind in (tally.Extremes, tally.Moments))
        spread = extremes.spread(moments)
        expected = [len(x), x.mean(), x.std(ddof=1), x.min(), x.max()]
        np.testing.assert_allclose(
            [moments.count, spread.mean, spread.sd, spread.low, spread.high], expected, rtol=1e-9
        )
