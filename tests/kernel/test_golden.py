"""The propositions on a tiny case, against values worked out to 80 digits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from selective_eval.kernel import RBF, MeanEmbedding, NuclearDominant

INPUTS = [[0.2, -0.5], [1.1, 0.3], [-0.7, 0.9], [0.5, 1.4], [-1.3, -0.8], [1.8, -1.1]]
REWARDS = [-0.4, 1.3, 0.3, 1.9, -1.6, 0.8]
SECOND = [-2.1, -1.0, 0.0, 1.05, 2.5]
OUTCOMES = [-1.2, -1.1, 0.15, 1.4, 0.8]
TARGETS = [[0.0, 0.6], [0.9, 1.0], [-0.4, 1.7], [1.5, 0.2]]
AT = [-1.0, 0.3, 1.5, 3.0]
NUCLEAR = NuclearDominant(0.7, mean=0.25, covariance=1.5**2)
NUCLEAR_GRAM = [
    [
        0.2879229879668,
        0.07115471225286,
        0.2396851789867,
        0.02005107138376,
        0.1098968556627,
        0.1502300071408,
    ],
    [
        0.07115471225286,
        0.2512429743997,
        0.1770685695327,
        0.1809930168988,
        0.004155704320002,
        0.2426341726693,
    ],
    [
        0.2396851789867,
        0.1770685695327,
        0.3132060805367,
        0.07343864913588,
        0.04223296157649,
        0.2709069184729,
    ],
    [
        0.02005107138376,
        0.1809930168988,
        0.07343864913588,
        0.1815935953769,
        0.0006037218937739,
        0.1326256464838,
    ],
    [
        0.1098968556627,
        0.004155704320002,
        0.04223296157649,
        0.0006037218937739,
        0.1578256016965,
        0.01523990827105,
    ],
    [
        0.1502300071408,
        0.2426341726693,
        0.2709069184729,
        0.1326256464838,
        0.01523990827105,
        0.2949309135854,
    ],
]
# Means and covariances, by whether the propositions are literal.
EMBEDDINGS = {
    True: (
        [0.03191356851786, 0.3832839304574, 0.6832557489351, 0.1238183048737],
        [
            [0.01066409897783, 0.005329912154081, 0.0006025634385971, -0.0008810153372588],
            [0.005329912154081, 0.01356133787731, 0.005979642161387, 0.0002221395739728],
            [0.0006025634385971, 0.005979642161387, 0.009926366476366, 0.001741578979631],
            [-0.0008810153372588, 0.0002221395739728, 0.001741578979631, 0.01304256072472],
        ],
    ),
    False: (
        [0.04411552559263, 0.3832839304574, 0.6841778372248, 0.1128224079334],
        [
            [0.009920444122049, 0.005329912154081, 0.0005593099053567, 3.453846249997e-06],
            [0.005329912154081, 0.01356133787731, 0.005979642161387, 0.0002221395739728],
            [0.0005593099053567, 0.005979642161387, 0.009920444122049, 0.001931238589083],
            [3.453846249997e-06, 0.0002221395739728, 0.001931238589083, 0.002980803458261],
        ],
    ),
}
VALUES = {
    ("cfmp", True): (0.967414586668, 0.08704901683033),
    ("cfmp", False): (0.967414586668, 0.08704901683033),
    ("bayes-rcfme", True): (0.9675702841954, 0.04127665250872),
    ("bayes-rcfme", False): (0.967414586668, 0.03855322269892),
    ("bayes-cfmp", True): (0.9182097400911, 0.0555193981329),
    ("bayes-cfmp", False): (0.9170744469229, 0.05448209054915),
}
LITERAL_OUTCOMES_PART = 0.02151867231617
SOLVERS = pytest.mark.parametrize("solver", ["dense", "low-rank"])


def model(literal, solver="dense"):
    return MeanEmbedding(INPUTS, REWARDS, RBF([1.2, 0.9]), NUCLEAR, 0.1, literal, solver)


def test_nuclear_kernel():
    assert_allclose(NUCLEAR(REWARDS), NUCLEAR_GRAM, rtol=1e-10)


@SOLVERS
@pytest.mark.parametrize("literal", [True, False])
def test_proposition_2(literal, solver):
    found = model(literal, solver).counterfactual(TARGETS, AT)
    assert_allclose(found.mean, EMBEDDINGS[literal][0], rtol=1e-9)
    assert_allclose(found.covariance, EMBEDDINGS[literal][1], rtol=1e-9)


@pytest.mark.parametrize("literal", [True, False])
def test_proposition_1_averages_to_proposition_2(literal):
    joint = model(literal).conditional(TARGETS, AT)
    averaging = np.tile(np.eye(len(AT)), len(TARGETS)) / len(TARGETS)
    assert_allclose(averaging @ joint.mean, EMBEDDINGS[literal][0], rtol=1e-9)
    assert_allclose(averaging @ joint.covariance @ averaging.T, EMBEDDINGS[literal][1], rtol=1e-9)


@SOLVERS
@pytest.mark.parametrize(("method", "literal"), list(VALUES))
def test_propositions_3_to_5(method, literal, solver):
    found = model(literal, solver).value(
        TARGETS, SECOND, OUTCOMES, outcome_ridge=0.05, method=method
    )
    assert_allclose([found.mean[0], found.sd[0] ** 2], VALUES[method, literal], rtol=1e-9)


def test_the_variance_is_split_by_source():
    found = model(True).value(TARGETS, SECOND, OUTCOMES, outcome_ridge=0.05)
    assert set(found.sources) == {"log", "outcomes", "interaction"}
    assert_allclose(found.sources["outcomes"], LITERAL_OUTCOMES_PART, rtol=1e-9)


def test_draws_have_the_posterior_moments():
    posterior = model(True).counterfactual(TARGETS, AT)
    draws = posterior.draws(50_000, seed=1)
    assert_allclose(draws.mean(axis=0), posterior.mean, atol=0.002)
    assert_allclose(np.cov(draws.T), posterior.covariance, atol=3e-4)
