"""The default priors are those that the panel of real loan books gives."""

import numpy as np
import pandas as pd
import pytest

import selective_eval as se
from benchmarks.lending_priors import TERMS, WHOLE_PANEL, fit, priors_without


def test_the_defaults_are_the_fitted_ones():
    assert (
        priors_without(WHOLE_PANEL).items() <= se.default_priors("extrapolation").to_dict().items()
    )


def test_the_fit_recovers_the_priors_behind_simulated_runs():
    rng, means = np.random.default_rng(0), np.linspace(-0.5, 1, len(TERMS))
    slopes = rng.random((20_000, len(TERMS))) * (rng.random((20_000, len(TERMS))) < 0.4)
    gap = (slopes * rng.normal(means, 0.5, slopes.shape)).sum(axis=1) + rng.normal(0, 0.1, 20_000)
    found = fit(pd.DataFrame(slopes, columns=TERMS).assign(gap=gap, variance=0.01, set="swap-ins"))
    assert found["mu"].to_numpy() == pytest.approx(means, abs=0.04)
    assert found["sigma"].to_numpy() == pytest.approx(0.5, abs=0.04)
