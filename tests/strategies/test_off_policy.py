"""What `ope` recommends, on logs whose best policy is known."""

import pickle

import numpy as np
import pandas as pd
import pytest

import selective_eval as se

ROLES = {"context": ["x", "shop"], "action": "offer", "reward": "paid", "propensity": "chance"}


def best(cases):
    return np.where(cases["x"] > 0, np.where(cases["shop"] == "web", 2, 1), 0)


def logged(size=900, seed=0, effect=1.0):
    rng = np.random.default_rng([5, seed])
    log = pd.DataFrame({"x": rng.normal(size=size), "shop": rng.choice(["web", "mall"], size)})
    log = log.assign(offer=rng.integers(3, size=size), chance=1 / 3)
    return log.assign(paid=effect * (log["offer"] == best(log)) + rng.normal(0, 0.5, size))


def run(log, target, **options):
    return se.ope(log, **ROLES, target=target, methods="bayes-dr", **options)


def test_the_tree_finds_the_best_policy_and_its_gain_and_survives_saving(tmp_path):
    result, later = run(logged(), {"zero": lambda _: 0, "one": lambda _: 1}), logged(20_000, 1)
    advised = result.recommend()
    table, right = advised.strategies.set_index("strategy"), advised.decide(later) == best(later)
    assert (advised.policy, advised.keeps_today) == ("(tree)", False)
    assert right.mean() > 0.95
    assert table.loc["recommended", "gain"] == pytest.approx(right.mean() - 1 / 3, abs=0.08)
    assert table["probability_best"].drop("recommended").sum() == pytest.approx(1)
    assert table.loc["(tree)", "probability_best"] > 0.99
    for again in (se.load(result.save(tmp_path / "ope.nc")), pickle.loads(pickle.dumps(result))):
        assert again.recommend().decide(later).equals(advised.decide(later))
        assert set(again.recommend().decide(later, "one")) == {1}
    assert "Adopt this tree" in result.report(tmp_path / "report.html").read_text("utf-8")


def test_a_given_policy_that_no_tree_can_match_is_chosen_with_the_headlines_gain(tmp_path):
    def stripes(cases):
        return np.floor(2 * cases["x"]).astype(int) % 3

    log, later = logged(), logged(100, seed=1)
    log["paid"] += 2 * (log["offer"] == stripes(log))
    result = run(log, {"stripes": stripes, "zero": lambda _: 0}, out_of_sample="stripes")
    advised = result.recommend()
    assert advised.policy == "stripes"
    assert advised.strategies["gain"][0] == pytest.approx(result.difference("stripes")["value"])
    assert (advised.decide(later) == stripes(later)).all()
    with pytest.raises(se.InputError, match="not saved"):
        se.load(result.save(tmp_path / "ope.nc")).recommend().decide(later)


def test_where_actions_do_nothing_the_logging_policy_mostly_stays():
    policies = {f"above {t:.1f}": lambda x, t=t: 1 * (x["x"] > t) for t in np.linspace(-1, 1, 8)}
    advised = [run(logged(300, seed, effect=0), policies).recommend() for seed in range(6)]
    kept = [own for own in advised if own.keeps_today]
    assert len(kept) >= 5
    assert kept[0].decide(logged(9)).tolist() == logged(9)["offer"].tolist()


def test_a_loss_is_lowered_and_blanks_follow_the_rules():
    log = logged()
    log.loc[::9, "x"] = np.nan
    log["paid"] = np.random.default_rng(0).normal(0, 0.5, len(log)) - (log["offer"] == best(log))
    advised = run(log, lambda _: 0, lower_is_better=True).recommend()
    assert advised.strategies["gain_lower"][0] > 0.3
    assert (advised.decide(log.drop(columns="offer")) != "refer").all()
    assert (advised.decide(log) == best(log)).mean() > 0.85


def test_a_policy_of_probabilities_has_its_actions_drawn():
    shares = pd.DataFrame({"offer": [0, 1, 2], "probability": [0.2, 0.0, 0.8]})
    drawn = run(logged(200), {"mix": shares}).recommend().decide(logged(5_000), "mix")
    assert drawn.value_counts(normalize=True).to_dict() == pytest.approx({2: 0.8, 0: 0.2}, abs=0.02)
