"""The forms in which users have their target policies."""

import numpy as np
import pandas as pd
import pytest

import selective_eval as se

_RNG = np.random.default_rng(0)
ACTIONS = ["call", "letter", "none"]
LOG = pd.DataFrame({"x": _RNG.normal(size=150).round(3), "action": _RNG.choice(ACTIONS, 150)})
LOG["reward"] = (LOG["x"] * (LOG["action"] == "call") + _RNG.normal(size=150)).round(3)
CHANCES = np.where(LOG[["x"]] > 0, [0.8, 0.1, 0.1], [0.0, 0.25, 0.75])
WIDE = pd.DataFrame(CHANCES, columns=ACTIONS)
LONG = pd.concat(LOG[["x"]].assign(action=name, probability=WIDE[name]) for name in ACTIONS)
RULE = np.where(LOG["x"] > 0, "call", "none")
ROLES = {"context": "x", "action": "action", "reward": "reward", "methods": "cfme"}
FLAGS = "--context", "x", "--action", "action", "--reward", "reward", "--method", "cfme"


def value(target, log=LOG, **options):
    return se.ope(log, target=target, **ROLES | options).values["value"].iloc[0]


@pytest.mark.parametrize(
    "target",
    [
        CHANCES,
        CHANCES[:, :, None],
        lambda _: CHANCES,
        WIDE,
        WIDE.iloc[:, ::-1].add_prefix("P_").assign(x=LOG["x"]).sample(frac=1, random_state=0),
        WIDE.add_suffix(" prob").assign(x=LOG["x"], note="text"),
        ["p_none", "p_call", "p_letter"],
    ],
)
def test_probabilities_in_any_layout_are_one_policy(target):
    assert value(target, LOG.join(WIDE.add_prefix("p_"))) == pytest.approx(value(LONG))


@pytest.mark.parametrize("target", ["new", RULE, list(RULE), pd.Series(RULE), {"a": "new"}])
def test_actions_in_any_layout_are_one_policy(target):
    assert value(target, LOG.assign(new=RULE)) == pytest.approx(
        value(LOG[["x"]].assign(action=RULE))
    )


def test_an_array_follows_numbered_actions_positions_and_dropped_rows():
    numbered = LOG.assign(action=LOG["action"].map({"call": 10, "letter": 2, "none": 0}))
    array = np.zeros((150, 11))
    array[:, [10, 2, 0]] = CHANCES
    assert value(array, numbered) == pytest.approx(value(CHANCES[:, ::-1], numbered))
    assert value(array, numbered) == pytest.approx(value(LONG), abs=0.01)
    position = np.arange(150) % 2
    slates = np.where(position[:, None, None] == [0, 1], CHANCES[:, :, None], 1 / 3)
    assert value(slates, LOG.assign(position=position + 1)) == pytest.approx(value(LONG))
    gappy = LOG.assign(reward=LOG["reward"].mask(LOG.index < 20))
    assert value(CHANCES, gappy, drop_incomplete=True) == pytest.approx(
        value(CHANCES[20:], LOG[20:])
    )


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (LONG.rename(columns={"probability": "pi_e"}), "numbers, 'pi_e', that nothing reads"),
        (LONG.rename(columns={"probability": "chance"}), "numbers, 'chance', that nothing reads"),
        (LOG.join(WIDE), "both 'action' and a column for each action"),
        (CHANCES[:, :2], r"shape \(150, 2\), and the log has 3 actions"),
        (CHANCES[1:], "the log has 150 rows"),
        (np.dstack([CHANCES] * 3), "column 'position'"),
        (WIDE[["call", "none"]], "sum to 0.9 in row 1"),
        ("chance", "look like probabilities"),
        ("nwe", "no column 'nwe'"),
    ],
)
def test_what_cannot_be_read_is_named(target, message):
    with pytest.raises(se.InputError, match=message):
        value(target, LOG.assign(chance=CHANCES[:, 0], new=RULE))


def test_an_arrays_columns_follow_truth_values_but_not_an_order_that_is_in_doubt():
    array, called = np.tile([0.0, 1.0], (150, 1)), LOG.assign(action=LOG["action"] == "call")
    assert value(array, called) == pytest.approx(value(lambda _: True, called))
    with pytest.raises(se.InputError, match="categories' own order"):
        value(CHANCES, LOG.assign(action=pd.Categorical(LOG["action"], ACTIONS[::-1])))


def test_a_propensity_that_was_carried_over_from_the_log_is_no_probability():
    log = LOG.assign(x=np.arange(150) // 50, p=np.where(np.arange(150) < 50, 0.5, 0.2))
    assert value(log.assign(action="call"), log) == pytest.approx(value(lambda _: "call", log))


def test_the_command_takes_the_same_forms(run_cli, tmp_path):
    LOG.join(WIDE.add_prefix("p_")).assign(new=RULE, age=40).to_csv(
        log := tmp_path / "log.csv", sep=";", decimal=","
    )

    def run(target):
        if isinstance(target, pd.DataFrame):
            target.to_csv(target := tmp_path / "target.csv", sep=";", decimal=",")
        done = run_cli("ope", log, *FLAGS, "--target", target, "--out", tmp_path / "out")
        return (
            done.stderr if done.status else pd.read_csv(tmp_path / "out" / "values.csv")["value"][0]
        )

    for target in (WIDE.assign(x=LOG["x"], age=40), "p_call,p_letter,p_none"):
        assert run(target) == pytest.approx(value(LONG))
    assert run("new") == pytest.approx(value(RULE))
    assert "'pi_e', that nothing reads" in run(LONG.rename(columns={"probability": "pi_e"}))
    assert "both 'action' and a column for each" in run(log)
    assert "missing.csv" in run("missing.csv")


@pytest.mark.parametrize("writer", ["to_csv", "to_stata"])
def test_a_targets_saved_row_numbers_are_no_error(writer, run_cli, tmp_path):
    LOG.to_csv(log := tmp_path / "log.csv", index=False)
    getattr(LONG, writer)(target := tmp_path / "target")
    assert run_cli("ope", log, *FLAGS, "--target", target, "--out", tmp_path / "out").status == 0
    assert pd.read_csv(tmp_path / "out" / "values.csv")["value"][0] == pytest.approx(value(LONG))
