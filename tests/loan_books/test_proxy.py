"""Outcomes seen elsewhere, and whether a trial was random."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

import selective_eval as se
from selective_eval.outcomes.proxy_likelihood import ProxyLikelihood
from selective_eval.outcomes.stages import fit_stages
from tests.loan_books.books import check_of, evaluated, loans, log_of, whole_book
from tests.questions.worlds import cell

STATED = {"proxy_sensitivity": 0.8, "proxy_specificity": 0.95}


def proxy_of(table, **roles):
    return fit_stages(log_of(table, proxy="bureau", **roles), {}).proxy


def swap_ins(table, **options):
    return cell(evaluated(table, **options).swaps(), subject="swap-in")


def test_the_gradient_is_that_of_the_plain_likelihood():
    rng = np.random.default_rng(0)
    terms, log_odds, point = rng.normal(size=(40, 3)), rng.normal(size=40), rng.normal(size=5)
    flagged, weights, (least, maturity) = (
        rng.integers(0, 2, 40),
        rng.exponential(size=40),
        rng.random((2, 40)) / 2,
    )
    evidence = ProxyLikelihood(terms, flagged, weights, least, maturity, point, point)

    def likelihood(values):
        fails, (found, cleared) = expit(log_odds + terms @ values[:3]), expit(values[3:])
        fails = least + maturity * fails
        shown = fails * found + (1 - fails) * (1 - cleared)
        return evidence.weights @ np.log(np.where(evidence.flagged, shown, 1 - shown))

    slopes = [(likelihood(point + h) - likelihood(point - h)) / 2e-6 for h in 1e-6 * np.eye(5)]
    assert evidence.score(log_odds[None], point[None])[0] == pytest.approx(slopes, abs=1e-5)
    precise = replace(evidence, sd=np.ones(5))
    mode = precise.mode(log_odds)
    assert precise.score(log_odds[None], mode[None])[0] == pytest.approx(mode - point, abs=1e-4)


def test_the_errors_are_learnt_or_taken_as_stated():
    table = loans(20_000, oldest=0)
    assert proxy_of(table).rates() == pytest.approx([0.8, 0.95], abs=0.03)
    stated = proxy_of(table, proxy_sensitivity=0.6)
    assert stated.rates() == pytest.approx([0.6, 0.95], abs=0.01)


@pytest.mark.parametrize("accuracy", [{}, STATED])
def test_a_proxy_reveals_what_a_model_cannot_see(accuracy):
    table = loans(6_000, oldest=0, hidden=1.0)
    blind, seeing = swap_ins(table), swap_ins(table, proxy="bureau", proxy_selection=1, **accuracy)
    assert blind["upper"] < blind["truth"] - 0.05
    assert seeing["estimate"] == pytest.approx(seeing["truth"], abs=0.035)


def test_a_perfect_proxy_on_everyone_gives_the_truth():
    table = loans(1_500, oldest=0, hidden=1.0).assign(bureau=lambda t: t["truth"])
    row = swap_ins(table, proxy="bureau", proxy_sensitivity=1, proxy_specificity=1)
    assert (row["lower"], row["upper"]) == pytest.approx([row["truth"]] * 2, abs=0.005)


def test_the_selection_allows_for_borrowers_being_the_better_of_the_refused():
    table = loans(8_000, oldest=0, hidden=0.5)
    turned_away = (table["ok"] == 0) & (table["truth"] == 1) & (table.index % 2 == 0)
    table["bureau"] = table["bureau"].mask(turned_away)  # an odds ratio of 3
    fair, favoured = (swap_ins(table, proxy="bureau", proxy_selection=x) for x in (1, 3))
    assert fair["upper"] < fair["truth"]
    assert favoured["estimate"] == pytest.approx(favoured["truth"], abs=0.03)


def test_the_proxy_draws_the_sweep_together_and_has_a_rung_of_its_own():
    found = whole_book()
    blind = evaluated(
        loans(2_500, oldest=0), methods="cfbi-probit", rho=[0, 0.3, 0.6], splines=False
    )
    narrow, wide = (
        np.ptp(one.swaps(sweep=True).query("subject == 'swap-in'")["estimate"])
        for one in (found, blind)
    )
    assert narrow < 0.4 * wide
    rungs = found.at_incumbent_rate.set_index("method")
    rung, worst = rungs.loc["proxy-range"], rungs.loc["worst-case"]
    assert (
        worst["lower"] < rung["lower"] < rung["true_failure_rate"] < rung["upper"] < worst["upper"]
    )


def test_a_proxy_may_be_written_in_words():
    table = loans(1_000, oldest=0)
    words = table.assign(bureau=table["bureau"].map({1: "Y", 0: "n"}))
    first, second = (log_of(t, proxy="bureau").cases["bureau"] for t in (table, words))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t["bureau"].where(t["ok"] == 0), "cannot be calibrated.*`proxy_sensitivity`"),
        (lambda t: t["bureau"].where(t["ok"] == 1), "blank for every refused case"),
        (lambda t: 1 - t["bureau"], "cannot tell them apart"),
        (lambda t: t["bureau"].map({1: "CCJ", 0: "clean"}), "Code it as 'bad' is coded"),
    ],
)
def test_an_unusable_proxy_is_named(change, message):
    with pytest.raises(se.InputError, match=f"'bureau'.*{message}"):
        log_of(loans(1_000, oldest=0).assign(bureau=change), proxy="bureau")


def test_the_proxys_rung_and_settings_need_a_proxy():
    with pytest.raises(se.InputError, match="Give `proxy`"):
        evaluated(loans(300), methods="proxy-range")
    with pytest.raises(se.InputError, match="`proxy_sensitivity` needs `proxy`"):
        log_of(loans(300), **STATED)


def tried(seed, choose):
    table = loans(3_000, seed, oldest=0)
    trial = choose(table, np.random.default_rng(seed).random(3_000)) & (table["ok"] == 0)
    return table.assign(trial=trial * 1, bad=table["bad"].mask(trial, table["truth"]))


@pytest.mark.parametrize("seed", range(5))
def test_a_trial_passes_only_if_it_looks_random(seed):
    fair = tried(seed, lambda t, luck: luck < 0.2)
    picked = tried(seed, lambda t, luck: luck < expit(-1 - t["b"]))
    assert check_of(fair, "trial", trial="trial")["status"] == "pass"
    found = check_of(picked, "trial", trial="trial")
    assert found["status"] == "fail" and "'b'" in found["message"]


def test_a_trial_among_a_scores_picks_only_warns():
    table = tried(0, lambda t, luck: (luck < 0.4) & (t["score"] < 0.3))
    found = next(c for c in evaluated(table, trial="trial").checks if c.name == "trial")
    assert (found.status, found.details["within"]) == ("warn", "score")
