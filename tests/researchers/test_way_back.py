"""A model is changed and sampled in PyMC, and its posterior makes an evaluation again."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy.special import ndtr

import selective_eval as se
from selective_eval.cfbi.priors import Prior, scipy_distribution
from selective_eval.core.arviz_seam import group_of, groups_of, to_arviz

METHOD = "cfbi-probit"
pytestmark = pytest.mark.filterwarnings("ignore:Numba will use object mode")


@pytest.fixture(scope="module")
def terms(table):
    return [
        se.Term("interaction", table["both"], "failure", pm.Normal.dist(0, 2)),
        se.Term("judge", "decider", "failure"),
    ]


@pytest.fixture(scope="module")
def model(result, terms):
    return result.fits[METHOD].model(terms=terms, priors={"decider_mean": pm.Laplace.dist(0, 1)})


@pytest.fixture(scope="module")
def trace(model):
    options = {"chains": 1, "random_seed": 0, "compute_convergence_checks": False}
    return pm.sample(150, tune=150, model=model, progressbar=False, **options)


@pytest.fixture(scope="module")
def changed(result, trace, terms):
    return result.with_posterior(trace, terms=terms)


def test_an_added_term_finds_its_truth_and_reaches_the_answers(result, changed, table):
    effect = changed.posterior["interaction_effect"]
    # The noise and the hidden signal together have a standard deviation of 1.12.
    assert abs(effect.mean() - 1.2 / 1.12) < 3 * effect.std() < 0.7
    refused = table["accepted"] == 0
    truth = ndtr(0.5 * table["x"] + 0.5 * table["true_z"] + 1.2 * table["both"])[refused]
    old, new = (one.impute(1)["failure_probability"][refused] for one in (result, changed))
    assert ((new - truth) ** 2).mean() < 0.7 * ((old - truth) ** 2).mean()
    assert "with the terms 'interaction', 'judge'" in changed.curve["note"].iloc[0]


def test_pymc_and_the_evaluation_agree_on_each_cases_likelihood(changed, model, trace):
    theirs = pm.compute_log_likelihood(
        to_arviz(groups_of(trace)), model=model, extend_inferencedata=False, progressbar=False
    )
    ours = group_of(changed.to_arviz(log_likelihood=True), "log_likelihood")
    np.testing.assert_allclose(ours["result"], theirs["result"], atol=1e-9)


def test_pymc_replicates_the_log(model, trace, table):
    few = trace.isel(draw=slice(20))
    drawn = pm.sample_posterior_predictive(few, model=model, random_seed=0, progressbar=False)
    accepted = (drawn["posterior_predictive"]["result"] > 0).mean()
    assert float(accepted) == pytest.approx(table["accepted"].mean(), abs=0.02)


def test_it_is_saved_whole_and_predicts_from_the_added_columns(changed, table, tmp_path, run_cli):
    loaded = se.load(changed.write(tmp_path) / "evaluation.nc")
    pd.testing.assert_frame_equal(loaded.compare(), changed.compare())
    assert "sampled elsewhere" in (tmp_path / "report.html").read_text("utf-8")
    rows = table.head(200).assign(interaction=table["both"], judge=table["decider"])
    rows.to_csv(tmp_path / "new.csv", index=False)
    done = run_cli("predict", tmp_path / "evaluation.nc", tmp_path / "new.csv", "--out", tmp_path)
    assert done.status == 0, done.stderr
    written = pd.read_csv(tmp_path / "predictions.csv")["failure_probability"]
    np.testing.assert_allclose(written, changed.predict(rows)["failure_probability"], atol=1e-5)


@pytest.mark.parametrize("name", ["result", "swept"])
def test_its_own_posterior_gives_the_same_evaluation(name, request):
    own = request.getfixturevalue(name)
    for given in (own.to_arviz(), own.posterior):
        again = own.with_posterior(given)
        pd.testing.assert_frame_equal(*(e.curve.drop(columns="note") for e in (own, again)))
        pd.testing.assert_frame_equal(own.sensitivity, again.sensitivity)
        assert again.verdicts["score"].finding == own.verdicts["score"].finding


@pytest.mark.parametrize("method", ["cfbi-flexible", "cfbi"])
def test_every_model_takes_terms_and_comes_back(method, table, evaluated, terms):
    own = evaluated(table, methods=method, sampler={"chains": 1, "draws": 10, "tune": 10})
    model = own.fits[method].model(terms=terms)
    with model:
        prior = pm.sample_prior_predictive(
            4, random_seed=0, compile_kwargs={"mode": "FAST_COMPILE"}
        )
    groups = groups_of(prior)
    given = to_arviz({"posterior": groups["prior"], "constant_data": groups["constant_data"]})
    back = own.with_posterior(given, terms=terms)
    each = group_of(back.to_arviz(log_likelihood=True), "log_likelihood")["result"]
    options = {"extend_inferencedata": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    theirs = pm.compute_log_likelihood(given, model=model, progressbar=False, **options)
    np.testing.assert_allclose(each.sum("case"), theirs["result"].sum("case"), rtol=1e-5)
    assert back.headline == method and not back.converged


def test_the_order_of_deciders_and_terms_does_not_matter(result):
    backwards = result.posterior.isel(decider=slice(None, None, -1), term=[2, 0, 1])
    pd.testing.assert_series_equal(result.with_posterior(backwards).curve.lower, result.curve.lower)


def test_a_posterior_that_does_not_fit_is_refused_by_name(result, trace, evaluated, other_table):
    own, other = result.posterior, evaluated(other_table)
    for given, message in [
        (trace, "no term 'interaction'"),
        (own.drop_vars("failure_slope"), "lacks 'failure_slope'"),
        (own.isel(decider=slice(1, None)), "lacks the log's decider 'D1'"),
        (own.assign(rho=own["rho"].where(own["draw"] > 0)), "'rho' has values that are not finite"),
        (own.drop_vars("rho"), "no 'rho'"),
        (other.to_arviz(), "other cases"),
        (other.posterior, "deciders' refusals"),
        ([own, own], "each must fix rho"),
        (az, "holds no posterior"),
    ]:
        with pytest.raises(se.InputError, match=message):
            result.with_posterior(given)


def test_a_log_that_cannot_estimate_rho_takes_only_fixed_values(swept):
    runs = {rho: swept.posterior.sel(rho=rho, drop=True) for rho in (0.6, 0)}
    free = runs[0].assign(rho=np.tanh(runs[0]["failure_intercept"]))
    with pytest.raises(se.InputError, match="cannot estimate rho"):
        swept.with_posterior(free)
    # This is how pm.do leaves a variable.
    traces = [
        to_arviz({"posterior": run, "constant_data": xr.Dataset({"rho": rho})})
        for rho, run in runs.items()
    ]
    assert swept.with_posterior(traces).sensitivity["rho"].tolist() == [0, 0.6]


def test_a_term_that_cannot_be_added_says_why(result, table):
    for arguments, message in [
        (("x", table["both"], "failure"), "already has a column 'x'"),
        (("leak", "failed", "refusal"), "is the decision or the outcome"),
        (("gaps", table["both"].shift(), "failure"), "missing in"),
        (("term", table["both"].to_numpy(), "failure"), "name or a Series"),
        (("term", "both", "outcome"), "no equation 'outcome'"),
        (("term", "both", "failure", "Normal"), "function of dims"),
    ]:
        with pytest.raises(se.InputError, match=message):
            result.fits[METHOD].model(terms=se.Term(*arguments))


def test_no_variable_is_empty_even_with_no_features(table, evaluated):
    options = {"sampler": {"chains": 1, "draws": 4, "tune": 4}, "scores": {"same": 0 * table["x"]}}
    model = evaluated(table, features=(), **options).fits[METHOD].model()
    values = pm.draw([*model.free_RVs, *model.deterministics], random_seed=0, mode="FAST_COMPILE")
    assert all(np.size(value) for value in values)


def test_a_function_may_build_the_prior(result, changed):
    def heavy_tailed(dims):
        return pm.HalfNormal("spread") * pm.StudentT("offset", nu=4, dims=dims)

    model = result.fits[METHOD].model(terms=se.Term("judge", "decider", "failure", heavy_tailed))
    names = "judge_effect", "failure_slope"
    effect, failure = pm.draw([model[n] for n in names], random_seed=0, mode="FAST_COMPILE")
    np.testing.assert_allclose(failure[-8:], effect)
    assert effect.all() and not changed.posterior["refusal_slope"][..., -8:].any()


@pytest.mark.parametrize(
    "text",
    [
        *("Normal(mu=0.3, sigma=2)", "StudentT(nu=4, mu=1, sigma=0.7)", "HalfNormal(sigma=0.1)"),
        *("HalfStudentT(nu=3, sigma=2)", "Exponential(lam=3)", "Gamma(alpha=2, beta=7)"),
        *("LogNormal(mu=-1, sigma=0.4)", "Beta(alpha=2, beta=5)", "Uniform(lower=0, upper=0.9)"),
        "TruncatedNormal(mu=0.2, sigma=0.5, lower=-0.5, upper=0.9)",
    ],
)
def test_a_pymc_distribution_is_the_prior_that_its_text_is(text):
    written = Prior.parse(text)
    assert Prior.parse(getattr(pm, written.family).dist(**dict(written.parameters))) == written


def test_evaluate_sends_other_distributions_to_the_model(table, evaluated):
    for prior in (pm.Laplace.dist(0, 1), pm.Normal.dist(0, pm.HalfNormal.dist())):
        with pytest.raises(se.InputError, match=r"fit\.model\(priors"):
            evaluated(table, priors={METHOD: {"decider_mean": prior}})
    usual = evaluated(table, priors={METHOD: {"decider_mean": pm.Normal.dist(0, 1.5)}})
    assert scipy_distribution(usual.fits[METHOD].priors["decider_mean"]).std() == 1.5
