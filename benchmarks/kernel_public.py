"""`ope` on two public experiments, beside what they measured.

python -m benchmarks.kernel_public DATA_FOLDER

Open Bandit Dataset: Saito et al. (2020), CC BY 4.0. Tennessee STAR: Krueger (1999).
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri

from benchmarks.kernel_shared import publish, timed
from selective_eval import ope

_REACH = ndtri(0.95)


def measured(question, treated, control=None):
    value, variance = treated.mean(), treated.sem() ** 2
    if control is not None:
        value, variance = value - control.mean(), variance + control.sem() ** 2
    reach = _REACH * np.sqrt(variance)
    ends = {"value": value, "lower": value - reach, "upper": value + reach}
    return {"question": question, "method": "experiment", **ends}


def open_bandit(folder):
    """Value the uniform policy from the Thompson-sampling log. The random log measured it."""
    log = pd.read_csv(folder / "open_bandit_men_bts.csv.gz")
    items = np.unique(log["item_id"])
    result, times = timed(
        ope,
        log,
        context=["position", *(f"user_feature_{number}" for number in range(4))],
        categorical="position",
        action="item_id",
        reward="click",
        target=pd.DataFrame({"item_id": items, "probability": 1 / len(items)}),
    )
    print(result, times, sep="\n")
    question = "Open Bandit: click rate of the uniform policy"
    yield measured(question, pd.read_csv(folder / "open_bandit_men_random.csv.gz")["click"])
    yield from result.values.assign(question=question).to_dict("records")


def star(folder):
    """Predict the late effect from one half's early scores and the other half's link."""
    context = ["gender", "ethnicity", "lunchk", "schoolk"]
    pupils = pd.read_csv(folder / "star.csv.gz").dropna(subset=[*context, "stark", "mathk"])
    small, regular = (pupils[pupils["stark"] == kind] for kind in ("small", "regular"))
    roles = {"context": context, "action": "stark", "reward": "mathk"}
    roles["target"] = {"small": lambda _: "small", "regular": lambda _: "regular"}
    half = np.random.default_rng(0).random(len(pupils)) < 0.5
    second = pupils[~half].dropna(subset="math3")
    results = {
        "mathk": ope(pupils, **roles),
        "math3": ope(pupils[half], **roles, outcomes=second, outcome="math3"),
    }
    for score, result in results.items():
        print(result)
        question = f"STAR: small minus regular classes, {score}"
        yield measured(question, small[score], regular[score])
        if score == "math3":
            halves = (arm[score][arm.index.isin(pupils.index[half])] for arm in (small, regular))
            yield measured(question, *halves) | {"method": "experiment, logged half"}
        for method in result.methods:
            yield {"question": question, **result.difference("small", "regular", method)}


def lunch_groups(folder):
    """Two questions about the pupils with no free lunch, who score higher in any class."""
    context = ["gender", "ethnicity", "lunchk", "schoolk"]
    pupils = pd.read_csv(folder / "star.csv.gz").dropna(subset=[*context, "stark", "mathk"])
    groups = dict(iter(pupils.groupby("lunchk")))
    paying = groups["non-free"]
    question = "STAR: regular classes minus those logged, no free lunch"
    is_regular = paying["stark"] == "regular"
    scores = (paying["mathk"][rows] * (1 - is_regular.mean()) for rows in (is_regular, ~is_regular))
    yield measured(question, *scores)
    roles = {"context": context, "reward": "mathk", "methods": ["bayes-dr"]}
    result = ope(pupils, **roles, action="stark", target=paying.assign(stark="regular"))
    yield {"question": question, **result.difference("target")}
    question = "STAR: no free lunch minus free lunch, math3"
    yield measured(question, paying["math3"], groups["free"]["math3"])
    half = np.random.default_rng(0).random(len(pupils)) < 0.5
    linked = {"outcomes": pupils[~half].dropna(subset="math3"), "outcome": "math3"}
    result = ope(
        pupils[half], **roles | {"methods": ["bayes-dr", "bayes-cfmp"]}, target=groups, **linked
    )
    for method in result.methods:
        yield {"question": question, **result.difference("non-free", "free", method)}


if __name__ == "__main__":
    data = Path(sys.argv[1])
    table = pd.DataFrame([*open_bandit(data), *star(data), *lunch_groups(data)])
    columns = ["question", "method", "value", "lower", "upper", "effective_sample_size"]
    publish("kernel_public", table[columns])
