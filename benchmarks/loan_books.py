"""The lending benchmark's second part: young loans, bureau outcomes, and losses in money.

python -m benchmarks.loan_books run --data DIR     resumable; runs land in benchmarks/runs/
python -m benchmarks.loan_books table              writes the results, and the docs' short forms
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

import selective_eval as se
from benchmarks import loan_book_worlds as worlds
from benchmarks.for_docs import COVERAGE, Panel, draw_dots, print_markdown, span
from benchmarks.lending import ROLES, SAMPLER
from benchmarks.measure import RESULTS, RUNS, interval_score
from selective_eval.core.outputs import write_csv
from selective_eval.evaluate.result import assessment_of
from selective_eval.parallel.tasks import Task
from selective_eval.parallel.workers import Workers
from selective_eval.questions.sums import picks

WORLDS = {
    **{
        f"ages {world} {timing}": partial(worlds.aged, world, timing)
        for world, timings in {
            "taiwan cut-off": ("even", "risky-earlier", "repaid-early", "worsening"),
            "judges": ("risky-earlier",),
        }.items()
        for timing in timings
    },
    **{
        f"bureau {world} {favour}": partial(worlds.with_bureau, world, favour)
        for world in ("taiwan cut-off", "lendingclub overrides", "taiwan judgement")
        for favour in worlds.FAVOUR
    },
    **{
        f"lendingclub-2015 {snapshot}": partial(worlds.lending_club, snapshot)
        for snapshot in ("finished", "issue-dates", "staggered")
    },
    "sba": worlds.sba,
}
# Multiples of --seeds, by the first word of a world's name. The bureau's samplers are slow.
SEED_MULTIPLES = {"bureau": 1 / 3, "sba": 1 / 3}
YOUNG_BOOKS = {
    "ages taiwan cut-off even": "Taiwan, all fail at one pace",
    "ages taiwan cut-off risky-earlier": "Taiwan, risky loans fail earlier",
    "ages taiwan cut-off repaid-early": "The same, and good loans are repaid early",
    "ages taiwan cut-off worsening": "Taiwan, young vintages are worse",
    "ages judges risky-earlier": "Judges, risky cases fail earlier",
    "lendingclub-2015 issue-dates": "Lending Club in May 2016, 12 months",
    "lendingclub-2015 staggered": "Lending Club at simulated ages, 24 months",
    "sba": "SBA at the end of 2010, 5 years",
}
GIVEN = {"times": "Times", "period": "Times and --period", "pending": "--pending alone"}
FIGURES = ["estimate", "lower", "upper", "truth"]


def leading_method(table: pd.DataFrame, roles: dict) -> str:
    """Where the declared strategy made every refusal, no hidden signal is sampled by default."""
    named = ("old_rule", "old_score", "old_cutoff", "higher_is_safer")
    log = se.DecisionLog(table, **ROLES, **{key: roles[key] for key in named if key in roles})
    return "cfbi-probit" if (log.passed & ~log.accepted).any() else "extrapolation"


def measures(result: se.Evaluation, table: pd.DataFrame) -> Iterator[dict]:
    """Each figure with its interval for the log's own cases, and its truth."""
    compared = result.compare("score").set_index("quantity")
    volume = compared["acceptance_rate"].iloc[0]
    for name, quantity in (("today", "baseline_failure_rate"), ("policy", "failure_rate")):
        yield {"measure": f"{name} bad rate", **compared.loc[quantity, FIGURES] / volume}
    for _, row in result.swaps().query("subject == 'swap-in'").iterrows():
        yield {"measure": "swap-in bad rate", **row[FIGURES]}
    for _, row in result.at_incumbent_rate.query(f"method != {result.headline!r}").iterrows():
        figures = row[["failure_rate", "lower", "upper", "true_failure_rate"]] / volume
        yield {"measure": row["method"], **dict(zip(FIGURES, figures, strict=True))}
    if result.log.roles.exposure:
        yield from _losses(result, table, volume)


def _losses(result: se.Evaluation, table: pd.DataFrame, volume: float) -> Iterator[dict]:
    own = picks(result.log, assessment_of(result).fitted.study.policies[0], volume)
    sets = {"baseline": table["accepted"], "policy": own, "swap-in": own * (1 - table["accepted"])}
    losses = result.money().query("quantity == 'total_loss'").set_index("subject")
    for name, shares in sets.items():
        row = losses.loc[name].copy()
        row["truth"] = shares @ table["true_loss"]
        yield {
            "measure": f"{name.replace('baseline', 'today')} loss",
            **row[FIGURES] / row["balance"],
        }


def run_seed(name: str, seed: int, data: Path, path: Path) -> None:
    book, rows = WORLDS[name](seed, data), []
    for way, roles in book.ways.items():
        methods = [
            leading_method(book.table, book.options),
            "worst-case",
            "labelled-only",
            *["proxy-range"] * ("proxy" in roles),
        ]
        settings = {"methods": methods, "rates": 0.5, "sampler": SAMPLER, "progress": False}
        result = se.evaluate(book.table, **worlds.ROLES, **book.options, **roles, **settings)
        statuses = {check.name: check.status for check in result.checks}
        flagged = {statuses.get("follow-up"), statuses.get("pending-outcomes")} & {"warn", "fail"}
        rows += [
            row | {"given": way, "flagged": bool(flagged)} for row in measures(result, book.table)
        ]
    write_csv(path, pd.DataFrame(rows).assign(world=name, seed=seed))


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """Bias and width are in points: of the bad rate, or of the loss rate on balances."""
    miss = (runs["truth"] < runs["lower"] - 1e-9) | (runs["truth"] > runs["upper"] + 1e-9)
    scored = runs.assign(
        truth=100 * runs["truth"],
        bias=100 * (runs["estimate"] - runs["truth"]),
        width=100 * (runs["upper"] - runs["lower"]),
        interval_score=100 * interval_score(runs),
        coverage=(~miss).astype(float).where(runs["lower"].notna()),
    )
    keys = ["world", "given", "measure"]
    by_seed = scored.fillna({"given": ""}).groupby([*keys, "seed"], sort=False).mean()
    groups = by_seed.groupby(keys, sort=False)
    table = groups[["truth", "bias", "width", "interval_score", "coverage", "flagged"]].mean()
    errors = groups[["bias", "coverage"]].sem().add_suffix("_error")
    return table.join(errors).assign(seeds=groups.size()).round(3).reset_index()


def shorten_young_loans(table: pd.DataFrame) -> None:
    """Draw every book, and print a row for each kind of book and of what was given."""
    young = table[table["world"].isin(YOUNG_BOOKS)].replace({"given": GIVEN})
    today = young[young["measure"] == "today bad rate"].replace({"world": YOUNG_BOOKS})
    panels = Panel("bias", "Bias in today's bad rate, points", ideal=0, unit=1), COVERAGE
    draw_dots("young-loans", today, "given", list(GIVEN.values()), panels)
    kinds = young["world"].str.endswith(("worsening", "sba")).map({False: "Alike", True: "Differ"})
    rows = []
    for key, own in young.groupby([kinds, "given"], sort=False):
        both = (own[own["measure"] == f"{whose} bad rate"] for whose in ("today", "policy"))
        cells = (f"{span(one['bias'], '+z.1f')} / {span(one['coverage'], '.0%')}" for one in both)
        rows.append([*key, *cells, span(own["flagged"], ".0%")])
    print_markdown(["Vintages", "Given", "Today's bad rate", "The challenger's", "Warned"], rows)


def shorten_bureau(table: pd.DataFrame) -> None:
    """Print a row for each way in which the declined came by a proxy."""
    swaps = table[table["world"].str.startswith("bureau") & table["measure"].eq("swap-in bad rate")]
    favour = swaps["world"].str.split().str[-1].mask(swaps["given"] == "no proxy", "none")
    rows = [
        [name, span(own["bias"], "+z.1f"), span(own["coverage"], ".0%"), span(own["width"], ".0f")]
        for name, own in swaps.groupby(favour, sort=False)
    ]
    print_markdown(["Declined with a proxy", "Bias", "Coverage", "Width"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["run", "table"])
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument("--world", default="", help="only the worlds whose name has this in it")
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--cores", type=int)
    options = parser.parse_args()
    counts = {
        world: round(options.seeds * SEED_MULTIPLES.get(world.split()[0], 1))
        for world in WORLDS
        if options.world in world
    }
    paths = {
        (world, seed): RUNS / "loan_books" / f"{world}.{seed}.csv"
        for world, count in counts.items()
        for seed in range(options.first_seed, options.first_seed + count)
    }
    if options.action == "table":
        table = summarise(pd.concat(pd.read_csv(path) for path in paths.values() if path.exists()))
        write_csv(RESULTS / "loan_books.csv", table)
        shorten_young_loans(table)
        shorten_bureau(table)
        print(table[table["measure"].str.endswith("loss")].to_string(index=False))
    elif options.data is None:
        raise SystemExit("--data is needed: the folder of public data sets.")
    else:
        left = {key: path for key, path in paths.items() if not path.exists()}
        tasks = [
            Task(partial(run_seed, *key, options.data, path), key) for key, path in left.items()
        ]
        Workers(options.cores, progress=True).run(tasks, "Books")


if __name__ == "__main__":
    main()
