"""The evaluation report."""

from selective_eval.report.page import render
from selective_eval.results.evaluation import Evaluation


def evaluation_page(evaluation: Evaluation) -> str:
    """Render the report as one HTML page."""
    return render("evaluation.html", evaluation=evaluation)
