"""Rotate each spline's coefficients to the principal axes of their Fisher information.

They share one prior scale, so rotating them changes no prior. Each column of a spline is well
informed, and yet one mixture of them, the straight line, is not informed at all. Only on its own
axis can that mixture be non-centred. Otherwise it makes a funnel with the scale.
"""

import numpy as np

from selective_eval.core import Floats, Ints
from selective_eval.log.design import Design


def principal_axes(design: Design, by_case: Floats) -> tuple[Floats, Ints, Floats]:
    """Give each axis's information, and the way back to the numeric terms.

    The slope of numeric term t is ``loadings[t] @ values[partners[t]]``, for values by axis.
    """
    information, count = design.sums(by_case, power=2), len(design.numbers)
    families = np.array(design.families[:count], dtype=str)
    splines = [np.flatnonzero(families == name) for name in np.unique(families) if name]
    partners = np.repeat(np.arange(count)[:, None], max(map(len, splines), default=1), axis=1)
    loadings = np.zeros(partners.shape)
    loadings[:, 0] = 1.0
    for terms in splines:
        columns = design.numbers[terms]
        values, vectors = np.linalg.eigh((columns * by_case) @ columns.T)
        information[terms] = values.clip(0)
        partners[terms, : len(terms)], loadings[terms, : len(terms)] = terms, vectors
    return information, partners, loadings
