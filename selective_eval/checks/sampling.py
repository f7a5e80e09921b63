"""Whether clusters and sampling weights leave enough independent cases for a range."""

from selective_eval.core import Check, Floats, Ints
from selective_eval.core.arrays import are_heavy, at_effective_size
from selective_eval.core.records import rounded

_FEWEST_CLUSTERS = _FEWEST_EFFECTIVE_CASES = 30


def check_clusters(name: str, clusters: Ints) -> Check | None:
    """Warn of under 30 clusters, and fail under 10."""
    if (count := int(clusters.max()) + 1) >= _FEWEST_CLUSTERS:
        return None
    message = (
        f"Column {name!r} has only {count} values, which say little about new "
        "ones. Give --cluster the column that names each person."
    )
    return Check("few-clusters", "fail" if count < 10 else "warn", message, {"clusters": count})


def check_weights(name: str | None, weights: Floats) -> Check | None:
    """Warn of rows that dominate, and fail if they leave too few effective cases."""
    if not are_heavy(weights).any():
        return None
    effective, share = at_effective_size(weights).sum(), weights.max() / weights.sum()
    is_too_few = effective < _FEWEST_EFFECTIVE_CASES
    message = (
        f"The heaviest row of {name!r} weighs {weights.max():,.6g}, which is "
        f"{share:.0%} of all the weight, so the {len(weights):,} rows are worth {effective:,.0f}. "
        f"{'That is too few for any range' if is_too_few else 'The ranges allow for that'}. Check "
        "that such a weight is no code for a missing value."
    )
    details = {"effective_cases": rounded(effective), "heaviest_share": rounded(share)}
    return Check("weights", "fail" if is_too_few else "warn", message, details)
