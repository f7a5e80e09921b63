import json

import numpy as np
import pandas as pd
import pytest

from selective_eval import DecisionLog, InputError, simulate_log
from selective_eval.core.outputs import to_json
from selective_eval.log.derived import full_design, linear_design
from selective_eval.log.encoding import Encoding

FEATURES = ["x", "twin", "constant", "flag", "gappy", "region", "opened"]


@pytest.fixture(scope="module")
def table():
    table, rng = simulate_log(cases=3_000, deciders=10), np.random.default_rng(0)
    return table.assign(
        twin=1e6 * table["x"] + 5,
        constant=3,
        flag=rng.random(3_000) < 0.3,
        gappy=np.where(rng.random(3_000) < 0.2, np.nan, rng.lognormal(size=3_000)),
        region=rng.choice(["north", "North ", "south", None], 3_000),
        opened=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 3_000), "D"),
    )


def read(table, **roles):
    return DecisionLog(
        table, decision="accepted", outcome="failed", **{"features": FEATURES} | roles
    )


def test_every_kind_of_feature_becomes_finite_terms(table):
    design = linear_design(read(table))
    terms = pd.DataFrame(design.dense(), columns=design.names)
    np.testing.assert_allclose(
        terms["twin"], (table["x"] - table["x"].mean()) / table["x"].std(ddof=0)
    )
    np.testing.assert_array_equal(terms["gappy: (missing)"], table["gappy"].isna())
    np.testing.assert_array_equal(terms["region: south"], table["region"] == "south")
    assert terms.filter(like="region").shape[1] == 3
    assert "constant" not in terms
    assert np.isfinite(terms).all(axis=None)


def test_splines_hold_curvature_only(table):
    design = full_design(read(table))
    terms = pd.DataFrame(design.dense(), columns=design.names)
    curves = terms.filter(like="x: curve").to_numpy()
    assert curves.shape[1] == 4
    np.testing.assert_allclose(np.c_[np.ones(3_000), terms["x"]].T @ curves, 0, atol=1e-8)
    bowl = np.minimum(table["x"] ** 2, 3)
    assert np.linalg.lstsq(curves, bowl - bowl.mean())[1][0] < 0.1 * 3_000 * bowl.var()


def test_splines_need_enough_cases_unless_asked_for(table):
    small = table.head(200)
    assert not any(full_design(read(small)).families)
    assert any(full_design(read(small, splines=True)).families)
    assert not any(full_design(read(table, splines=False)).families)


def test_the_stored_encoding_gives_new_rows_the_same_terms(table):
    log = read(table, strata=["region", "flag"])
    stored = Encoding.from_dict(json.loads(to_json(log.encoding.to_dict())))
    rows = np.array([2_999, 17, 4])
    np.testing.assert_allclose(
        stored.apply(table.iloc[rows]).dense(), full_design(log).dense()[rows]
    )


def test_times_agrees_with_the_matrix(table):
    design = full_design(read(table, strata=["region", "decider"]))
    slopes = np.random.default_rng(0).normal(size=(2, len(design.names)))
    np.testing.assert_allclose(design.times(slopes), slopes @ design.dense().T)
    np.testing.assert_allclose(design.sums(np.ones(3_000), power=2), (design.dense() ** 2).sum(0))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"region": "east"}, "'east', not seen in the log"), ({"x": np.nan}, "'x' is missing")],
)
def test_new_rows_unlike_the_log_are_refused(table, change, message):
    with pytest.raises(InputError, match=message):
        read(table).encoding.apply(table.head(3).assign(**change))


def test_a_declared_column_enters_one_equation(table):
    design = full_design(read(table, features=["x"], decision_only="flag", splines=False))
    assert dict(zip(design.names, design.in_outcome, strict=True)) == {"flag": False, "x": True}
    assert design.in_decision.all()
