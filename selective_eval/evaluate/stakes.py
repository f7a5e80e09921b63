"""What each new case earns if it succeeds, and costs if it fails."""

import numpy as np
import pandas as pd

from selective_eval.core import Floats
from selective_eval.evaluate.assess import Assessment
from selective_eval.log.derived import exposures
from selective_eval.log.new_cases import read_as_the_log
from selective_eval.tables.frames import as_numbers, require_filled, select_columns


def stake_columns(found: Assessment) -> list[str]:
    """The columns that new cases need for that."""
    study = found.fitted.study
    gain, loss = study.analysis.gain, study.analysis.loss or study.log.roles.exposure
    return [name for name in (gain, loss) if isinstance(name, str) and gain is not None]


def stakes_of_new_cases(found: Assessment, table: pd.DataFrame) -> tuple[Floats, Floats]:
    """With no amounts a failure costs 1. A learnt loss is the log's usual share of the exposure."""
    log, analysis = found.fitted.study.log, found.fitted.study.analysis
    if analysis.gain is None:
        return np.zeros(len(table)), np.ones(len(table))
    names = tuple(dict.fromkeys(stake_columns(found)))
    columns = select_columns(read_as_the_log(log, table, names), names)

    def amounts(given: float | str) -> Floats:
        if not isinstance(given, str):
            return np.full(len(table), given)
        require_filled(column := as_numbers(columns[given]), "Fill it in for every case.")
        return column.to_numpy()

    if analysis.loss is not None:
        return amounts(analysis.gain), amounts(analysis.loss)
    share = 1.0
    if log.roles.loss_amount:
        lost = log.cases[log.roles.loss_amount].to_numpy(float)
        weights = log.weights * log.failed * ~np.isnan(lost)
        share = weights @ np.nan_to_num(lost) / (weights @ exposures(log))
    return amounts(analysis.gain), share * amounts(str(log.roles.exposure))
