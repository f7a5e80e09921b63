"""The public charts draw the results' own numbers."""

from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.integrate import trapezoid

import selective_eval as se
from selective_eval import plots
from selective_eval.cfbi import priors
from selective_eval.cfbi.priors import scipy_distribution
from selective_eval.evaluate.result import assessment_of
from selective_eval.simulate.bandits import lending
from tests.loan_books.books import whole_book
from tests.questions.worlds import judged, probit_table, quick, undecided


def line(figure, label):
    (found,) = (one for one in figure.axes[0].lines if one.get_label() == label)
    return found.get_xydata()


@cache
def off_policy():
    world = lending(60, 40)
    roles = {"context": "tenure", "action": "action", "reward": "reward", "outcome": "outcome"}
    return se.ope(world.log, **roles, target=lambda _: "none", outcomes=world.outcomes)


def drawn(name, **options):
    if name == "trial":
        return plots.trial(undecided().plan_trial(undecided().log.cases, cases=100), **options)
    world = {"evidence": undecided, "ages": whole_book, "periods": whole_book}.get(name, judged)
    return getattr(plots, name)(off_policy() if name.startswith("ope_") else world(), **options)


def outside_the_axes(figure):
    return figure.get_children(), list(figure.get_size_inches()), figure.get_layout_engine()


@pytest.mark.parametrize("name", plots.__all__)
def test_each_chart_is_a_figure_that_pyplot_never_sees_or_goes_on_the_users_axes(name):
    before = plt.get_fignums(), dict(plt.rcParams)
    figure = drawn(name)
    assert isinstance(figure, Figure)
    assert figure.axes[0].has_data()

    own, theirs = [panel for panel in figure.axes if panel.get_visible()], Figure()
    spare, *given = theirs.subplots(len(own) + 1)
    untouched = outside_the_axes(theirs), spare.get_children()
    assert drawn(name, ax=given if len(given) > 1 else given[0]) is theirs
    assert (outside_the_axes(theirs), spare.get_children()) == untouched
    for panel, twin in zip(given, own, strict=True):
        np.testing.assert_equal(*([x.get_xydata() for x in one.lines] for one in (panel, twin)))
        assert panel.get_xlabel() == twin.get_xlabel()
    assert sum(panel.get_legend() is not None for panel in given) == len(figure.legends)
    assert (plt.get_fignums(), dict(plt.rcParams)) == before


@pytest.mark.parametrize("name", ["swaps", "profit", "calibration", "fairness", "skill"])
def test_a_chart_is_the_same_before_and_after_the_other_questions_are_answered(name, tmp_path):
    judged().save(tmp_path / "evaluation.nc")
    fresh = se.load(tmp_path / "evaluation.nc")
    before = getattr(plots, name)(fresh)
    fresh.answers()
    after = getattr(plots, name)(fresh)
    for one, twin in zip(before.axes, after.axes, strict=True):
        np.testing.assert_equal(*([x.get_xydata() for x in axes.lines] for axes in (one, twin)))


def test_axes_may_be_a_grid_or_lie_in_a_subfigure():
    figure = Figure()
    left, right = figure.subfigures(1, 2)
    assert plots.ope_distributions(off_policy(), ax=left.subplots(1, 2, squeeze=False)) is figure
    assert plots.ope_distributions(off_policy(), ax=right.subplots(2, 2).flat[:2]) is figure


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (lambda axes: axes, "needs 2 axes, one for each panel, and ax holds 3"),
        (lambda axes: axes[0], "needs 2 axes, one for each panel, and ax holds 1"),
        (lambda axes: [axes[0]] * 2, "holds 2 with repeats"),
        (lambda axes: axes[0].figure, "ax is a Figure"),
        (lambda axes: (axes[0].figure, axes), "ax is a tuple"),
    ],
)
def test_the_wrong_axes_are_refused_before_anything_is_drawn(given, message):
    axes = Figure().subplots(3)
    with pytest.raises(se.InputError, match=message):
        plots.ope_distributions(off_policy(), ax=given(axes))
    assert not any(panel.has_data() for panel in axes)


def test_the_curve_shows_the_estimate_the_truth_and_the_deciders():
    figure = plots.curve(judged(), "score")
    rows = judged().curve.query("policy == 'score' and method == 'cfbi-probit'")
    assert line(figure, "cfbi-probit")[:, 1] == pytest.approx(
        1000 * rows["failure_rate"].to_numpy()
    )
    assert line(figure, "Truth")[:, 1] == pytest.approx(1000 * rows["true_failure_rate"].to_numpy())
    assert line(figure, "Today")[0, 1] == pytest.approx(1000 * judged().incumbent["failure_rate"])


def test_a_wanted_event_turns_the_curve_and_its_axis():
    table = probit_table(400).assign(found=lambda t: 1 - t["failed"])
    found = quick(table, outcome="found", wanted="weapon found")
    figure, rows = plots.curve(found), found.curve
    events = rows["acceptance_rate"] - rows["failure_rate"]
    assert line(figure, "kernel")[:, 1] == pytest.approx(1000 * events.to_numpy())
    assert "weapon found" in figure.axes[0].get_ylabel()


def test_a_sweep_shows_one_run_in_the_order_in_which_it_was_drawn():
    # With no category, the draws are shown just as they were diagnosed.
    fit = assessment_of(quick(decider="judge", methods="cfbi-probit", rho=[0, 0.6])).fitted.sweep
    for place, diagnostics in enumerate(fit.diagnostics.values()):
        run = fit.posterior.isel(rho=place)
        # ESS depends on the order of the draws, so only the true order gives it back.
        again = type(diagnostics).of(run, fit.signal.sample_stats.isel(rho=place))
        assert again.ess_bulk == pytest.approx(diagnostics.ess_bulk)


@pytest.mark.parametrize("family", priors._FAMILIES)
def test_each_family_of_prior_is_drawn_as_pymc_defines_it(family):
    import pymc as pm

    known = {"mu": 0.2, "sigma": 0.7, "nu": 5, "lam": 2, "alpha": 2, "beta": 3}
    known |= {"lower": -0.5, "upper": 0.9}
    values = {name: known[name] for name in priors._FAMILIES[family][1]}
    twin = scipy_distribution(priors.Prior(family, tuple(values.items())))
    grid = np.linspace(*twin.ppf([0.05, 0.95]), 200)
    density = pm.logp(getattr(pm, family).dist(**values), grid).eval(mode="FAST_COMPILE")
    assert twin.pdf(grid) == pytest.approx(np.exp(density), rel=1e-5)
    assert trapezoid(twin.pdf(grid), grid) == pytest.approx(0.9, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("sensitivity", "`rho`"),
        ("profit", "`gain`"),
        ("fairness", "`groups`"),
        ("caseloads", "`decider`"),
        ("traces", "cfbi model"),
        ("effects", "cfbi model"),
    ],
)
def test_a_chart_with_nothing_to_show_names_the_remedy(name, remedy):
    with pytest.raises(se.InputError, match=remedy):
        getattr(plots, name)(quick())
