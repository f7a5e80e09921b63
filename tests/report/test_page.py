"""What the report says, for each kind of evaluation."""

import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from selective_eval.evaluate.assess import assess
from selective_eval.evaluate.outputs import report_page
from selective_eval.evaluate.result import Evaluation, assessment_of
from selective_eval.report import page
from selective_eval.report.numbers import chance, number, per_thousand
from tests.demos import DEMO_ONCE
from tests.lending import books
from tests.questions.worlds import cell, judged, probit_table, quick, undecided


@pytest.fixture(autouse=True)
def without_pixels(monkeypatch):
    """Charts are still built. Encoding them is slow, and the browser's test looks at them."""
    monkeypatch.setattr(page, "data_uri", lambda figure: "data:,")


def read(evaluation):
    """The text of the first screen, and of the whole page."""
    source = report_page(assessment_of(evaluation)).partition("<body>")[2]
    texts = (re.sub(r"<[^>]+>", " ", part) for part in (source.partition("</header>")[0], source))
    return [" ".join(html.unescape(text).split()) for text in texts]


def verdict_in(whole):
    """The text of the section that has the verdicts."""
    return re.search(r"\d\. Could a policy decide alone\?(.*?) \d+\. (Is|How|Checks)", whole)[1]


def refitted(evaluation, **changes):
    """The same evaluation, as if its headline had been fitted differently."""
    fitted = assessment_of(evaluation).fitted
    fit = fitted.fits["cfbi-probit"]
    changed = replace(
        fitted,
        study=replace(fitted.study, policies=fitted.study.policies[:1]),
        plan=replace(fitted.plan, methods=("cfbi-probit",)),
        fits={"cfbi-probit": replace(fit, signal=replace(fit.signal, **changes))},
        sweep=None,
    )
    return Evaluation(assess(changed))


def test_a_full_report_quotes_the_results_and_no_case():
    first, whole = read(judged())
    verdict = judged().verdicts["score"]
    change = verdict.difference[0], verdict.future_lower, verdict.future_upper
    assert f"a change of {per_thousand(*change, sign=True)} failures per 1,000" in verdict_in(whole)
    assert f"the bad rate is {judged().incumbent['bad_rate']:.1%}" in verdict_in(whole)
    gain = judged().recommend().strategies.loc[0, ["gain", "gain_lower", "gain_upper"]]
    assert f"per 1,000 cases: {per_thousand(*gain, sign=True)}" in first
    answers = judged().answers().fillna({"rho": -1})
    auc = cell(answers, question="accuracy", quantity="auc", policy="score", rho=-1)
    assert (
        f"{auc['estimate']:.3f} ({auc['future_lower']:.3f} to {auc['future_upper']:.3f})" in whole
    )
    for expected in (
        *(
            "One policy against another",
            "Least regret",
            "Leniency, pooled",
            "Gaps from the largest",
        ),
        *("Nothing is hidden", "Beyond lenient deciders", "Truth", "Predictive check", "R-hat"),
        *(judged().summary()["data"]["cases_sha256"], "sampler.draws = 200", "rho ~ Uniform"),
    ):
        assert expected in whole
    assert not re.search(r"case-\d|Not answered|\bnan\b", whole)


def test_with_no_decider_the_sweep_leads():
    first, whole = read(undecided())
    assert "cannot be learnt from the data" in first
    assert "had one recorded feature been hidden" in verdict_in(whole)
    assert "3. How much worse could the refused be?" in whole
    assert "4. What if the deciders knew more?" in whole
    assert "If a good outcome earns 1 and a bad one costs 2," in whole
    assert "cannot be learnt" in repr(undecided())


def test_an_assumed_correlation_is_no_evidence_of_what_deciders_know():
    assert "They know more than the score does" in read(judged())[1]
    alike = probit_table(800).assign(judge=np.random.default_rng(0).integers(4, size=800))
    whole = read(quick(alike, decider="judge", methods="cfbi-probit", rho=[0.6, 0.8]))[1]
    assert "no evidence that they add to the score" in whole and "know more than" not in whole
    assert "The level of skill follows from the assumption" in whole


def test_a_wanted_event_is_never_called_a_failure():
    table = probit_table(400).assign(found=lambda t: 1 - t["failed"])
    options = {"decider": "judge", "groups": "group", "gain": 1, "loss": 2}
    options |= {"methods": ["kernel", "worst-case", "imputation"]}
    wanted = quick(table, outcome="found", wanted="weapon found", **options)
    whole = read(wanted)[1]
    assert f"the “weapon found” rate is {table['found'].mean():.1%}" in verdict_in(whole)
    verdict = wanted.verdicts["score"]
    difference, lower, upper = verdict.difference[0], verdict.future_lower, verdict.future_upper
    assert f"by {per_thousand(-difference, -upper, -lower, sign=True)} per 1,000" in whole
    group = table[table["group"] == "a"]
    rates = group["accepted"].mean(), group["found"].sum() / len(group), group["found"].mean()
    assert re.search("deciders " + r" \(.{14,16}\) ".join(f"{x:.1%}" for x in rates), whole)
    answers = re.split(r"\d+\. Checks", whole)[0]
    assert not re.search(r"(?i)failure|bad rate|\bfail\b", answers)
    assert f"“weapon found” outcomes in {table['found'].sum() / 400:.2%}" in repr(wanted)


def test_a_fit_that_did_not_converge_says_so_first():
    runs = {
        "cfbi-probit": replace(judged().fits["cfbi-probit"].diagnostics["cfbi-probit"], r_hat=2)
    }
    broken = refitted(judged(), diagnostics=runs)
    first, whole = read(broken)
    assert "did not converge. Do not rely on any figure from cfbi-probit" in first
    assert "a failed check puts in doubt" in verdict_in(whole)
    assert "cfbi-probit (unconverged)" in whole
    assert "DID NOT CONVERGE" in repr(broken)
    assert broken.swaps()["note"].str.contains("failed checks: convergence").all()


def test_a_saved_laplace_approximation_is_named_and_has_no_traces():
    whole = read(refitted(judged(), approximation="Laplace approximation", diagnostics={}))[1]
    assert "took a Laplace approximation" in whole
    assert "Traces and ranks" not in whole


def test_a_failed_balance_check_is_on_the_first_screen_and_the_verdict_has_the_worst_case():
    table = probit_table(1_200)
    table["x"] += table["judge"].str[1:].astype(int) / 4
    found = quick(table, decider="judge", methods=["kernel", "robust-range", "worst-case"])
    first, whole = read(found)
    worst = cell(found.at_incumbent_rate, method="worst-case")
    assert "Failed: balance. Deciders saw different kinds of case" in first
    assert (
        f"it has {per_thousand(np.nan, worst['future_lower'], worst['future_upper'])}"
        in verdict_in(whole)
    )
    assert "Not established" in verdict_in(whole)
    assert "withdrawn by a failed check" in whole


@pytest.mark.parametrize("methods", [["contraction"], ["worst-case"]])
def test_with_no_model_no_features_and_one_rate(methods, tmp_path):
    found = quick(decider="judge", features=[], methods=methods, rates=[0.4])
    first, whole = read(found)
    assert f"{methods[0]} gives this policy" in verdict_in(whole)
    assert "Keep today's strategy" in first
    assert "No model ran" in whole
    assert pd.read_csv(found.write(tmp_path) / "answers.csv").empty


def test_rules_pending_outcomes_and_many_policies():
    table = probit_table(400).assign(rule=lambda t: (t["x"] < -0.5).astype(int), flat=1.0)
    table.loc[table.index[:40], "failed"] = np.nan
    found = quick(table, scores=["flat", "score"], rules=["rule"])
    whole = read(found.with_scores({"today": 1 - table["accepted"], "fifth": "size"}))[1]
    assert "pending outcomes estimated" in verdict_in(whole)
    assert f"It accepts its own {table['rule'].mean():.1%} of cases" in whole
    assert "No trial is needed" in whole
    assert "“fifth”" in verdict_in(whole)
    assert "The sections cover the first 4 policies" in whole
    assert not re.search(r"\bnan\b", whole)


def test_tiny_groups_and_caseloads_stay_out_of_the_report():
    table = probit_table(400)
    table.loc[table.index[:2], ["judge", "group"]] = "lone-judge", "lone-group"
    found = quick(table, decider="judge", groups="group")
    assert "lone-" not in read(found)[1]
    assert {"lone-judge", "lone-group"} <= set(found.answers()["subject"])


def test_the_first_page_says_what_a_validator_must_know():
    first, whole = read(DEMO_ONCE(world="lending", progress=False))
    for expected in (
        f"Run date: {DEMO_ONCE(world='lending', progress=False).summary()['run_date']}",
        "The cases, decisions and outcomes are simulated",
        "Decided from 2024Q1 to 2024Q4",
        "90 days past due within 12 months. In the data, “failed” is 1.",
        "The cut-off is “old_points” of 620 or above. “insolvent” is a knock-out rule.",
        "A good outcome earns 400 and a bad one costs 2,500.",
    ):
        assert expected in first
    main, appendix = whole.split("Appendix: methods and audit")
    assert "kernel" not in first and "parcelling" not in main and "parcelling" in appendix
    assert "the answer does not rest on it" in main
    assert re.search(
        r"covers only the 3,392 cases that met today's rules, of which 97\.9%", appendix
    )
    assert not re.search(r"(?i)\bmultiple\b|Not answered|Is it fair|Rely on the worst", whole)


def test_the_first_page_defines_a_failure_by_the_labels_given():
    table = probit_table(400)
    table["status"] = table["failed"].map({0: "Paid", 1: "Written off"})
    table["call"] = table["accepted"].map({0: "No offer", 1: "Offer"})
    labels = {"decision": "call", "refused": "No offer", "outcome": "status", "success": "Paid"}
    found = quick(table, **labels, methods=["worst-case"])
    first = read(found)[0]
    assert "“status” is not “Paid”" in first and "accepted if “call” is not “No offer”" in first
    assert "Data window Not stated" in first and "simulated" not in first
    assert (
        "Written off <soon>."
        in read(found.with_settings(failure_definition="written off <soon>"))[0]
    )


def test_the_first_page_tells_an_inferred_cutoff_from_a_declared_one():
    table = books.book().assign(points=lambda t: (600 - 40 * t["old"]).round())
    table = books.decided(table, table["points"] >= 580)
    first = read(books.quick(table, features=["a", "b", "points"], scores="good"))[0]
    assert "inferred from the data, and unconfirmed: “points” of 580 or above" in first
    assert "The cut-off is" not in first


def test_what_was_skipped_is_listed():
    fitted = assessment_of(undecided()).fitted
    plan = replace(fitted.plan, skipped={"contraction": "It needs a decider column."})
    whole = read(Evaluation(assess(replace(fitted, plan=plan))))[1]
    assert "What was skipped contraction It needs a decider column." in whole


@pytest.mark.parametrize(
    ("values", "written"),
    [
        ((1234.4, 1100, 1300), "1,230 (1,100 to 1,300)"),
        ((np.nan, 1, 2), "1.0 to 2.0"),
        ((-1e-12, 0, 0), "0.0"),
        ((0.0123, np.nan, np.nan), "0.012"),
        ((-2.5,), "−2.5"),
        ((np.nan,), "–"),
    ],
)
def test_numbers(values, written):
    assert number(*values) == written


def test_an_estimated_chance_is_never_written_as_a_certainty():
    written = [chance(x) for x in (0, 0.004, 0.62, 0.996, 1, np.nan)]
    assert written == ["under 1%", "under 1%", "62%", "over 99%", "over 99%", ""]
