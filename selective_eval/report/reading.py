"""Pick out of an evaluation the rows that a chart and its table share."""

import pandas as pd

from selective_eval.core.messages import InputError
from selective_eval.evaluate.result import Evaluation
from selective_eval.report.words import FEWEST_ROWS_SHOWN

MOST_DECIDERS_SHOWN = 30
MOST_GROUPS_SHOWN = 12


def one_policy(evaluation: Evaluation, policy: str | None) -> str:
    """The policy named, or else the first."""
    return evaluation._chosen(policy)[0].name


def answer(
    evaluation: Evaluation, question: str, swept: bool = False, **equal: str
) -> pd.DataFrame:
    """The headline's or the sweep's rows of one question, where columns equal the given values."""
    if evaluation.headline is None:
        raise InputError("No model ran, so there is no answer. Add the method 'cfbi-probit'.")
    table = evaluation._answers
    kept = (table["question"] == question) & (table["rho"].notna() == swept)
    for column, value in equal.items():
        kept &= table[column] == value
    return table[kept]


def rows_of(table: pd.DataFrame, **equal: object) -> pd.DataFrame:
    """The rows where columns equal the given values."""
    for column, value in equal.items():
        table = table[table[column] == value]
    return table


def largest(rows: pd.DataFrame, most: int) -> pd.DataFrame:
    """Keep the largest subjects, in order of size, and none so small as to show a case."""
    sizes = rows.drop_duplicates("subject").set_index("subject")["rows"].astype(int)
    kept = (
        sizes[sizes >= FEWEST_ROWS_SHOWN].sort_values(ascending=False, kind="stable").index[:most]
    )
    shown = rows[rows["subject"].isin(kept)]
    return shown.iloc[kept.get_indexer(shown["subject"]).argsort(kind="stable")]


def deciders_failures(evaluation: Evaluation) -> tuple[float, float, float]:
    """The deciders' failure rate and its bounds, which differ only while outcomes are pending."""
    log, known = evaluation.log, evaluation.incumbent["failure_rate"]
    pending = float(log.weights @ (log.accepted & ~log.labelled) / log.weights.sum())
    verdict = evaluation._verdicts[0]
    if pending and verdict.failure_rate and verdict.difference:
        return verdict.failure_rate[0] - verdict.difference[0], known, known + pending
    return float("nan") if pending else known, known, known + pending


def doubts(evaluation: Evaluation, policy: str | None = None) -> set[str]:
    """The failed checks that bear on a policy's figures, or on any policy's."""
    failed = {
        check.name
        for check in evaluation.checks
        if check.status == "fail"
        and (policy is None or check.details.get("policy") in (None, policy))
    }
    # A swept headline already allows for too little spread in leniency.
    swept = evaluation.fits.get(str(evaluation.headline)) is evaluation._fitted.sweep
    return failed - {"leniency-spread"} if swept else failed


def sweep_leads(evaluation: Evaluation) -> bool:
    """Whether the hidden correlation is assumed, so that the sweep is the answer."""
    return evaluation._fitted.sweep is not None and not evaluation._fitted.identified
