"""Can a model reproduce what was observed?"""

import numpy as np
import pandas as pd

from selective_eval.cfbi.fit import Fit, draws_for
from selective_eval.log.derived import shuffled_positions
from selective_eval.methods.imputer import summarise
from selective_eval.policy.policies import Policy
from selective_eval.questions.accuracy import score_bands
from selective_eval.questions.sums import share_of

MOST_CASES = 20_000
_REPLICATES = 200


def predictive_check(fit: Fit, policy: Policy, level: float) -> pd.DataFrame:
    """Replicate the acceptance rate, and the accepted cases' bad rate, in each tenth of a score.

    A large log is checked on a fixed sample of its cases.
    """
    log, rng = fit.log, np.random.default_rng([fit.seed, 2])
    rows = np.sort(np.argsort(shuffled_positions(log))[:MOST_CASES])
    band, weights = score_bands(log, policy)[rows], log.weights[rows]
    seen = weights * (log.accepted & log.labelled)[rows]

    def rates(accepted: np.ndarray, failed: np.ndarray) -> np.ndarray:
        pairs = ((weights, accepted), (seen, failed))
        return np.array(
            [share_of(np.bincount(band, w * x), np.bincount(band, w)) for w, x in pairs]
        )

    thinned = fit.thinned(max(1, int(np.prod(fit.layout)) // _REPLICATES))
    replicates = [
        rates(
            rng.random(len(rows)) >= np.exp(draw.log_chance(1, 0)),
            rng.random(len(rows)) < draw.failure_given(-1),
        )
        for draw in draws_for(thinned, rows)
    ]
    observed = rates(log.accepted[rows], log.failed[rows])
    figures = (observed, *summarise(np.array(replicates), level))
    index = pd.MultiIndex.from_product(
        [("accepted", "bad_rate"), range(1, observed.shape[1] + 1)], names=("quantity", "band")
    )
    columns = zip(("observed", "estimate", "lower", "upper"), figures, strict=True)
    return pd.DataFrame({name: values.ravel() for name, values in columns}, index).reset_index()
