"""Ranges where few failures, few heavy rows or few clusters carry the answer."""

import numpy as np
import pytest
from scipy.stats import binomtest

import selective_eval as se
from tests.lending.books import CUTOFF, ROLES, book, check_named


def evaluated(table, **options):
    return se.evaluate(table, **ROLES, **CUTOFF, **options, rates=0.5, progress=False)


@pytest.mark.parametrize(("failures", "successes"), [(0, 12), (1, 29), (9, 0)])
def test_a_small_set_gets_the_exact_binomial_range(failures, successes):
    table = book()
    out = [*table.index[table["bad"] == 1][:failures], *table.index[table["bad"] == 0][:successes]]
    result = evaluated(table.assign(rule=table["ok"].mask(table.index.isin(out), 0)), rules="rule")
    row = result.swaps().set_index("subject").loc["swap-out"]
    exact = binomtest(failures, failures + successes).proportion_ci(0.9)
    assert row[["future_lower", "future_upper"]].tolist() == pytest.approx(exact, abs=0.05)
    assert row["lower"] == row["upper"]


def with_a_heavy_failure(weight):
    table = book().assign(w=1.0)
    table.loc[table.index[table["bad"] == 1][0], "w"] = weight
    result = evaluated(table, scores="a", weight="w")
    row = result.compare().set_index("quantity").loc["baseline_failure_rate"]
    return check_named(result, "weights"), row[["lower", "upper"]] / row["baseline_rate"], result


def test_the_range_does_not_trust_one_heavy_row():
    check, (lower, upper), _ = with_a_heavy_failure(300)
    assert check.status == "warn" and lower < book()["bad"].mean() + 0.005 < upper


def test_a_log_of_one_effective_case_has_no_range():
    check, ends, result = with_a_heavy_failure(99_999)
    assert check.status == "fail" and "'w'" in check.message and ends.isna().all()
    assert result.curve["future_upper"].isna().all()


def test_few_clusters_get_students_range():
    table = book().assign(branch=np.arange(3_000) % 10)
    row = evaluated(table, scores="a", cluster="branch").compare().set_index("quantity")
    width = np.ptp(row.loc["baseline_failure_rate", ["future_lower", "future_upper"]])
    error = table["bad"].fillna(0).groupby(table["branch"]).mean().sem()
    assert width == pytest.approx(2 * 1.833 * error, rel=0.1)
