"""Every method's error and coverage on real people's decisions, whose every outcome is known.

    python -m benchmarks.real_decisions --data DIR

It is resumable, and ends by writing its results and the README's figure.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy import run_missing, run_one
from benchmarks.for_docs import COVERAGE, FIGURES, Panel, draw_dots, print_markdown
from benchmarks.measure import RESULTS, RUNS
from benchmarks.worlds import World
from selective_eval.core.outputs import write_csv
from selective_eval.evaluate.backtest import accuracy
from selective_eval.parallel.workers import Workers
from selective_eval.report.charts.marks import new_figure, series_style

# Each study's file, its strata, and the columns that the analyst has in each choice.
_HISTORY = ["priors_count", "juv_fel_count", "juv_misd_count", "felony"]
STUDIES = {
    "recidivism": (
        "recidivism_compas.csv.gz",
        ["arm"],
        {
            "score alone": ["score"],
            "with age and sex": ["score", "age", "female"],
            "with the record too": ["score", "age", "female", *_HISTORY],
            "one row per case": ["score"],
        },
    ),
    "mammography": (
        "mammography_viper.csv.gz",
        ["study", "case_group"],
        {
            "score alone": ["score"],
            "with modality": ["score", "modality"],
            "with the reader's rating too": ["score", "modality", "reader_score"],
            "one row per case": ["score", "modality"],
        },
    ),
}
RESAMPLES, DECIDERS_KEPT = 4, 0.7
SHOWN = ("headline", "cfbi-probit", "cfbi", "imputation")
TITLES = {
    "recidivism": "102 people predict re-arrest",
    "mammography": "43 radiologists read mammograms",
}


def real_world(study: str, choice: str, resample: int, data: Path) -> World:
    """Resample 0 is the whole file. The others keep a random part of its deciders."""
    file, strata, features = STUDIES[study]
    table = pd.read_csv(data / file)
    if choice == "one row per case":
        table = table[table["one_per_case"] == 1]
    if resample:
        kept = table["decider"].drop_duplicates().sample(frac=DECIDERS_KEPT, random_state=resample)
        table = table[table["decider"].isin(kept)]
    return World(table, features[choice], {"strata": strata})


def run_resample(study: str, choice: str, resample: int, data: Path) -> pd.DataFrame:
    world = real_world(study, choice, resample, data)
    parts = ["headline", "others"] + ["defaults"] * ((choice, resample) == ("score alone", 0))
    rows = pd.concat(run_one(world, part) for part in parts)
    return rows.assign(study=study, choice=choice, resample=resample)


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """Contraction cannot answer at every rate, so the headline is also scored on its rates."""
    runs = runs[runs["part"] != "defaults"]
    headline = runs[runs["is_headline"]]
    answered = runs[runs["method"] == "contraction-pooled"].dropna(subset="failure_rate")
    alike = headline.merge(answered[["study", "choice", "resample", "acceptance_rate"]])
    named = headline.assign(method="headline"), alike.assign(method="headline, same rates"), runs
    return accuracy(pd.concat(named, ignore_index=True), ["study", "choice", "method"], level=0.9)


def shorten(results: pd.DataFrame) -> None:
    """Draw every choice of features, and print the means over them."""
    worlds = results.assign(world=results["study"] + ", " + results["choice"])
    panels = (
        Panel("error", "Mean absolute error, points"),
        COVERAGE,
        Panel("width", "Width, points"),
    )
    draw_dots("real-decisions-by-features", worlds, "method", SHOWN, panels)
    means = 100 * results.groupby("method")[["error", "coverage", "width"]].mean()
    rows = [
        [one.Index, f"{one.error:.2f}", f"{one.coverage:.0f}%", f"{one.width:.1f}"]
        for one in means.loc[[*SHOWN, "headline, same rates", "contraction-pooled"]].itertuples()
    ]
    print_markdown(["Method", "Error", "Coverage", "Width"], rows)


def draw(runs: pd.DataFrame):
    """Each whole file, with the score as the only feature, and the sampler at its defaults."""
    figure, panels = new_figure(1, 2, size=(9, 3.8))
    for panel, (study, title) in zip(panels, TITLES.items(), strict=True):
        rows = runs[runs["study"] == study].query("choice == 'score alone' and resample == 0")
        rows = rows.set_index(100 * rows["acceptance_rate"])
        ours, naive = rows[rows["part"] == "defaults"], rows[rows["method"] == "imputation"]
        band = {"color": series_style(0)["color"], "alpha": 0.2, "linewidth": 0}
        panel.fill_between(ours.index, 100 * ours["lower"], 100 * ours["upper"], **band)
        panel.plot(100 * ours["failure_rate"], label="Headline, 90% interval", **series_style(0))
        panel.plot(100 * naive["failure_rate"], label="Ordinary imputation", **series_style(1))
        panel.plot(100 * ours["true_failure_rate"], "k--", label="Truth, kept from both")
        panel.set(
            title=title, xlabel="Cases that the score accepts, %", xticks=np.arange(10, 91, 20)
        )
    panels[0].set_ylabel("Accepted and failed, % of all cases")
    panels[0].legend()
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    folder, data = RUNS / "real_decisions", parser.parse_args().data
    calls = {
        folder / f"{study}.{place}.{k}.csv": partial(run_resample, study, choice, k, data)
        for k in range(1 + RESAMPLES)
        for study, (*_, choices) in STUDIES.items()
        for place, choice in enumerate(choices)
    }
    run_missing(calls, Workers(progress=True))
    runs = pd.concat(map(pd.read_csv, calls), ignore_index=True)
    results = summarise(runs).round(5)
    write_csv(RESULTS / "real_decisions.csv", results)
    shorten(results)
    print(runs[runs["part"] == "defaults"].groupby("study")["converged"].all())
    draw(runs).savefig(FIGURES / "real-decisions.png", dpi=100)
