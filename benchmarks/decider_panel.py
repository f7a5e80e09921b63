"""The default answer on eight files of real people's decisions, whose every outcome is known.

python -m benchmarks.decider_panel --data DIR      resumable
"""

import argparse
from functools import partial
from pathlib import Path

import pandas as pd

import selective_eval as se
from benchmarks.accuracy import RATES, run_missing
from benchmarks.for_docs import print_markdown
from benchmarks.measure import RESULTS, RUNS
from selective_eval.core.outputs import write_csv
from selective_eval.core.records import failed_names
from selective_eval.evaluate.backtest import accuracy
from selective_eval.parallel.workers import Workers

_COUNT = ["away", "balls", "strikes", "speed", "left_batter"]
_BY_CASE = {"features": ["score"], "cluster": "case"}
# Each file with the roles that its source gives it.
PANEL = {
    "recidivism_compas": _BY_CASE | {"strata": ["arm"]},
    "mammography_viper": _BY_CASE
    | {"features": ["score", "modality"], "strata": ["study", "case_group"]},
    "rearrest_pennsylvania": _BY_CASE | {"strata": ["arm"]},
    "rearrest_pennsylvania_shown": _BY_CASE | {"strata": ["arm"]},
    "footwear": _BY_CASE,
    "umpires": {"features": ["score", "sideways", *_COUNT]},
    "crowd_ducks": _BY_CASE,
    "crowd_products": _BY_CASE,
}
VARIANTS = {
    "umpires, without the strong features": {"features": _COUNT},
    "crowd_products, in terciles": _BY_CASE | {"strata": ["tercile"]},
}
RIVALS = ("imputation", "contraction-pooled")


def default_answer(name: str, data: Path) -> pd.DataFrame:
    table = pd.read_csv(data / f"{name.split(',')[0]}.csv.gz")
    table["tercile"] = pd.qcut(table["score"].rank(method="first"), 3, labels=False)
    roles = {"decision": "accepted", "outcome": "failed", "decider": "decider"}
    roles |= (PANEL | VARIANTS)[name]
    result = se.evaluate(
        table, **roles, scores="score", truth="true_failed", rates=RATES, progress=False
    )
    curve = result.curve.replace({"method": {result.headline: "headline"}})
    return curve[curve["method"].isin(["headline", *RIVALS])].assign(
        file=name,
        headline=result.headline,
        verdict=result.verdicts["score"].finding,
        failed_checks=", ".join(failed_names(result.checks)),
    )


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """Contraction cannot answer at every rate, so the headline is also scored on its rates."""
    answered = runs[runs["method"] == "contraction-pooled"].dropna(subset="failure_rate")
    alike = runs[runs["method"] == "headline"].merge(answered[["file", "acceptance_rate"]])
    every = pd.concat([runs, alike.assign(method="headline, same rates")], ignore_index=True)
    about = runs.drop_duplicates("file")[["file", "headline", "verdict", "failed_checks"]]
    return accuracy(every, ["file", "method"], level=0.9).merge(about)


def shorten(results: pd.DataFrame) -> None:
    """Print each file's row, and the mean over the panel."""
    errors = 100 * results.pivot_table("error", "file", "method")
    errors.loc["Mean of the eight"] = errors.loc[list(PANEL)].mean()
    own = results[results["method"] == "headline"].set_index("file")
    own.loc["Mean of the eight"] = own.loc[list(PANEL)].mean(numeric_only=True)
    methods = ["headline", "imputation", "headline, same rates", "contraction-pooled"]
    rows = [
        [
            name,
            *(f"{errors.loc[name, method]:.2f}" for method in methods),
            f"{len(RATES) * own.loc[name, 'coverage']:.2g}",
            *(f"{100 * own.loc[name, key]:.1f}" for key in ("width", "interval_score")),
        ]
        for name in [*PANEL, "Mean of the eight", *VARIANTS]
    ]
    print_markdown(["File", *methods, "Rates covered", "Width", "Interval score"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    data = parser.parse_args().data
    calls = {
        RUNS / "decider_panel" / f"{name}.csv": partial(default_answer, name, data)
        for name in PANEL | VARIANTS
    }
    run_missing(calls, Workers(progress=True))
    results = summarise(pd.concat(map(pd.read_csv, calls), ignore_index=True)).round(5)
    write_csv(RESULTS / "decider_panel.csv", results)
    shorten(results)
