"""Fits on a real cluster of two worker processes on this computer."""

import os
import signal

import numpy as np
import pandas as pd
import pytest
from support.large import assert_same_fit, pupils, scores, split
from support.workers import process_pool

import umgpy as umg
from umgpy.errors import ArgumentError, DataError, FitError, UnsupportedError

dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

SLOPES = "y ~ x + (x | school)"


@pytest.fixture(scope="module")
def client():
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def frame():
    return pupils(1500).sample(frac=1, random_state=1, ignore_index=True)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ center(x) + cluster_mean(x, school) + sector + (1 | school/label)", {"weights": "w"}),
        ("y ~ x + gappy + (x | name) + (1 | area)", {}),
        ("passed ~ x + twice + sector + (1 | school)", {"family": "bernoulli"}),
        ("days ~ x + (1 | school) + (1 | room)", {"family": "poisson", "nodes": 1}),
        ("days ~ poly(x, 2)", {"family": "poisson"}),
    ],
)
def test_dask_fit_is_the_fit_in_memory(client, frame, formula, options):
    spread, whole = umg.fit(formula, dd.from_pandas(frame, 3), **options), umg.fit(formula, frame, **options)
    assert_same_fit(spread, whole, rtol=1e-3)
    assert spread.integration == whole.integration


def test_several_outcomes_from_files(client, tmp_path):
    model = umg.from_lavaan("f =~ v1 + v2 + v3 + v4 + v5")
    assert_same_fit(umg.fit(model, dd.read_parquet(split(scores(), tmp_path))), umg.fit(model, scores()))


def test_what_cannot_be_spread_is_refused(client, frame):
    spread = dd.from_pandas(frame, 3)
    with pytest.raises(UnsupportedError, match="'school' and 'area' cross"):
        umg.fit("passed ~ x + (1 | school) + (1 | area)", spread, family="bernoulli")
    with pytest.raises(UnsupportedError, match="only fit streams a Dask frame"):
        umg.eda(SLOPES, spread)
    with pytest.raises(ArgumentError, match="not Series"):
        umg.fit(SLOPES, spread.y)


def test_faults_come_back_from_the_workers(client, frame):
    faulty = frame.assign(x=frame.x.mask(frame.index == 507, np.inf))
    with pytest.raises(DataError, match=r"infinite in row 7 \(counting from 0\) of partition 1"):
        umg.fit(SLOPES, dd.from_pandas(faulty, 3))
    separated = frame.assign(passed=frame.passed.mask(frame.sector == "state", 1))
    with pytest.raises(FitError, match=r"Separation.*sector"):
        umg.fit("passed ~ sector + (1 | school)", dd.from_pandas(separated, 3), family="bernoulli")


def test_replicates_do_not_depend_on_the_workers(client, frame):
    fit = umg.fit("y ~ x + (1 | school)", frame)
    classes, rows = umg.motifs.lpa(["v1", "v2", "v3"], 2), scores(200)

    def results(executor):
        return (
            umg.bootstrap(fit, 4, rng=1, executor=executor).estimates,
            umg.power(fit, "x", n=4, rng=2, executor=executor),
            umg.fit(classes, rows, starts=3, rng=3, executor=executor).tidy(),
        )

    alone = results(None)
    with process_pool(2) as pool:
        for executor in (pool, client.get_executor()):
            for found, expected in zip(results(executor), alone, strict=True):
                pd.testing.assert_frame_equal(found, expected, rtol=1e-9)
        with pytest.raises(ArgumentError, match="cannot be sent to other processes"):
            umg.bootstrap(fit, 2, statistic=lambda fit: fit.loglik, executor=pool)


def test_a_worker_that_dies_midway_costs_only_time(client, frame, tmp_path):
    mark, workers = tmp_path / "killed", set(client.run(os.getpid).values())

    def deadly(part, partition_info=None):
        if partition_info and partition_info["number"] == 4 and os.getpid() in workers and not mark.exists():
            mark.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    spread = dd.from_pandas(frame, 6)
    found = umg.fit(SLOPES, spread.map_partitions(deadly, meta=spread._meta))
    assert int(mark.read_text()) in workers
    assert_same_fit(found, umg.fit(SLOPES, frame))


def test_a_worker_that_dies_with_its_clusters_costs_only_time(client, frame, monkeypatch):
    from umgpy.likelihood.distributed.likelihood import Shards

    ask, asked = Shards.ask, []

    def deadly(shards, *question):
        asked.append(question)
        if len(asked) == 3:
            holder = next(iter(client.who_has(distributed.futures_of(shards.each)).values()))[0]
            os.kill(client.run(os.getpid, workers=[holder])[holder], signal.SIGKILL)
        return ask(shards, *question)

    monkeypatch.setattr(Shards, "ask", deadly)
    formula = "passed ~ x + (1 | school)"
    found = umg.fit(formula, dd.from_pandas(frame, 3), family="bernoulli")
    assert len(asked) > 3
    assert_same_fit(found, umg.fit(formula, frame, family="bernoulli"), rtol=1e-3)
