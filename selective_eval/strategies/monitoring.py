"""Compare later cases with the fit's forecast, and say whether the claimed gain is on course."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from selective_eval.core import Bools, Check, Floats, quoted
from selective_eval.core.arrays import at_effective_size
from selective_eval.core.records import Status, chance_of, rounded
from selective_eval.log.clusters import design_effect
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.later import Later
from selective_eval.log.shifts import large_shifts
from selective_eval.outcomes.model import OutcomeModel
from selective_eval.strategies.advice import Advice
from selective_eval.strategies.forecast import Counts, counts
from selective_eval.strategies.rules import ACCEPT, REFER, REFUSE

ALL, SWAP_INS, BAND, VINTAGE = "all", "swap-ins", "score band", "vintage"
# Each check's false-alarm rate. With that of the case mix, they sum to under 5%.
_ALARM_RATES = {ALL: 0.01, SWAP_INS: 0.01, BAND: 0.005, VINTAGE: 0.005}
_SHARE_ALARM_RATE, _GAIN_ALARM_RATE = 0.005, 0.005
# In a large file, smaller changes would be statistically significant but immaterial.
_LEAST_CHANGE_IN_SHARE, _LEAST_FAILURE_RATIO = 0.02, 1.1
_FEWEST_EXPECTED, _MOST_PENDING, _MOST_UNSEEN = 1.0, 0.1, 0.05
_SWAP_IN_ROW = 1  # The position of the swap-ins among `Monitor._sets`.


@dataclass(frozen=True, eq=False)
class Monitor:
    """The monitoring checks on a later file of cases.

    Attributes
    ----------
    actions, log_actions
        The recommended action for each later case, and for each of the log's.
    bands
        Each later case's score band. The bands are the log's quintiles.
    failure_costs
        What each later case costs by failing, in the objective's units.
    """

    fit: OutcomeModel
    advice: Advice
    later: Later
    actions: np.ndarray
    log_actions: np.ndarray
    bands: pd.Series
    failure_costs: Floats
    level: float

    @cached_property
    def is_adopted(self) -> bool:
        """Whether decisions go against the recommendation under half as often as the log's do."""
        before = _override_rate(self.log_actions, self._log.accepted, self._log.weights)
        now = _override_rate(self.actions, self.later.log.accepted, self.later.weights)
        if not self._has_refusals:  # Only acceptances are seen, so judge the log by its own too.
            before = _override_rate(
                self.log_actions, self._log.accepted, self._log.weights * self._log.accepted
            )
        return not self.advice.keeps_today and now < before / 2

    def checks(self) -> list[Check]:
        """All the checks, in the order of the report."""
        others = [
            self._volume(),
            self._overrides(),
            self._mix(),
            self._failures("failures", ALL),
            self._failures("swap-ins", SWAP_INS),
            self._failures("score-bands", BAND),
            self._failures("vintages", VINTAGE),
        ]
        return [self._gain(others), *others]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each set of accepted cases, with the events observed and expected."""
        found, (p_at_least, p_at_most) = self._counts, self._counts.tails()
        lower, upper = found.ranges(self.level)
        columns = {"cases": found.cases, "observed": found.observed, "expected": found.expected}
        columns |= {
            "lower": lower,
            "upper": upper,
            "p_value": p_at_most if self._log.roles.wanted else p_at_least,
        }
        table = pd.DataFrame(list(self._sets), columns=["by", "subject"]).assign(**columns)
        return table[table["cases"] > 0].round(6)

    @property
    def _log(self) -> DecisionLog:
        return self.fit.log

    @property
    def _has_refusals(self) -> bool:
        return not self.later.log.accepted.all()

    @cached_property
    def _by_rule(self) -> Bools:
        return self.later.log.accepted & (self.actions == ACCEPT) & self.is_adopted

    @cached_property
    def _swap_ins(self) -> Bools:
        """Without an old strategy, nobody knows which of those accepted by rule are new."""
        return self._by_rule & ~(self.later.log.passed & self._log.roles.has_strategy)

    @cached_property
    def _sets(self) -> dict[tuple[str, str], Bools]:
        sets = {(ALL, ALL): self.later.log.accepted, (SWAP_INS, SWAP_INS): self._swap_ins}
        for kind, labels in ((BAND, self.bands), (VINTAGE, self.later.vintage)):
            for label in () if labels is None else labels.cat.categories:
                sets[kind, str(label)] = np.asarray(labels == label)
        return sets

    @cached_property
    def _forecast(self) -> tuple[Counts, Floats]:
        return counts(self.fit, self.later, self._by_rule, list(self._sets.values()))

    @property
    def _counts(self) -> Counts:
        return self._forecast[0]

    @property
    def _planned(self) -> Bools:
        """The log's cases that the strategy in force accepts."""
        if not self.is_adopted:
            return self._log.accepted
        return (self.log_actions == ACCEPT) | self._log.accepted & (self.log_actions == REFER)

    def _volume(self) -> Check:
        if not self._has_refusals:
            return Check("volume", "not-testable", "The file has no refused cases.")
        return self._compared("volume", "are accepted", self._planned, self.later.log.accepted)

    def _overrides(self) -> Check:
        log, later = self._log, self.later.log
        if not self._has_refusals or not (self.is_adopted or log.roles.has_strategy):
            why = "This check needs a strategy in force, and a file that includes refused cases."
            return Check("overrides", "not-testable", why)
        before, now = log.accepted != log.passed, later.accepted != later.passed
        if self.is_adopted:
            before &= (self.log_actions == REFER) & log.roles.has_strategy
            now &= (self.actions == REFER) & log.roles.has_strategy
            now |= self.actions == np.where(later.accepted, REFUSE, ACCEPT)
        return self._compared("overrides", "go against the strategy", before, now)

    def _compared(self, name: str, what: str, before: Bools, now: Bools) -> Check:
        """Test a share of the later cases against that of the log's."""
        weights = self._log.weights, self.later.weights
        shares = np.array(
            [np.average(x, weights=w) for x, w in zip((before, now), weights, strict=True)]
        )
        sizes = np.array([at_effective_size(own).sum() for own in weights])
        sizes = sizes / design_effect(self._log)
        pooled, change = shares @ sizes / sizes.sum(), abs(shares[1] - shares[0])
        p_value = 2 * ndtr(-change / np.sqrt(pooled * (1 - pooled) * (1 / sizes).sum() + 1e-12))
        fails = p_value < _SHARE_ALARM_RATE and change >= _LEAST_CHANGE_IN_SHARE
        message = f"{shares[1]:.1%} of the cases {what}, where {shares[0]:.1%} was expected"
        message += (
            f" ({chance_of(p_value)}). Find out what changed in the process." if fails else "."
        )
        details = {"observed": shares[1], "expected": shares[0], "p_value": p_value}
        return Check(name, "fail" if fails else "pass", message, _rounded(details))

    def _mix(self) -> Check:
        new, log = self.later.new, self._log
        shifts = large_shifts(log, new, log.weights * (self._planned | self._has_refusals))
        unseen = new.unseen.mean().loc[lambda share: share > _MOST_UNSEEN]
        found = [f"{name!r} has shifted (stability index {x:.2f})" for name, x in shifts.items()]
        found += [
            f"{name!r} has values not seen in the log in {x:.0%} of rows"
            for name, x in unseen.items()
        ]
        if not found:
            return Check("case-mix", "pass", "No column has shifted far from the log's.")
        message = f"The cases have changed: {'; '.join(found)}. Check the units, or evaluate again."
        return Check("case-mix", "fail", message, {"stability_index": shifts})

    def _failures(self, name: str, kind: str) -> Check:
        rows = self.table[(self.table["by"] == kind) & (self.table["expected"] >= _FEWEST_EXPECTED)]
        if rows.empty:
            why = "Too few of these cases have run long enough."
            if kind == SWAP_INS and not self._swap_ins.any():
                why = "No case was newly accepted under the recommendation."
            elif kind == VINTAGE and self.later.vintage is None:
                why = "The file has no start dates and no periods."
            return Check(name, "not-testable", why)
        rise = (rows["observed"] / rows["expected"]) ** (-1 if self._log.roles.wanted else 1)
        bad = rows[
            (rows["p_value"] * len(rows) < _ALARM_RATES[kind]) & (rise >= _LEAST_FAILURE_RATIO)
        ]
        worst = (rows if bad.empty else bad).nsmallest(1, "p_value").iloc[0]
        where = (
            ""
            if kind in (ALL, SWAP_INS)
            else f"In the {kind} that fares worst, {quoted([worst['subject']])}: "
        )
        message = (
            f"{where}{worst['observed']:,.0f} {self._log.roles.event}s so far in "
            f"{worst['cases']:,.0f} cases, where the fit forecast {worst['expected']:,.1f} "
            f"({worst['lower']:,.0f} to {worst['upper']:,.0f})."
        )
        details = _rounded(worst[["observed", "expected", "p_value"]].to_dict())
        if bad.empty:
            return Check(name, "pass", message, details)
        if self._pending_share > _MOST_PENDING:
            caveat = (
                f"But {self._pending_share:.0%} of the accepted cases have no outcome or age yet, "
                "and failures are known sooner than successes. To allow for that, evaluate with "
                "--horizon and each case's dates or duration."
            )
            return Check(name, "warn", f"{message} {caveat}", details)
        return Check(name, "fail", f"{message} That is beyond chance. Evaluate again.", details)

    @cached_property
    def _pending_share(self) -> float:
        cases = self.later.log
        return float(np.mean((~cases.labelled & np.isnan(cases.age))[self.later.began]))

    def _gain(self, others: list[Check]) -> Check:
        """Restate the claim with the swap-ins' failures scaled to what they have shown so far."""
        if not self.is_adopted:
            why = (
                "Today's strategy was recommended"
                if self.advice.keeps_today
                else "The decisions do not follow the recommendation"
            )
            return Check("gain", "not-testable", f"{why}, so there is no gain to follow.")
        own = self.advice.row()
        doubts = [f"the failed {check.name} check" for check in others if check.status == "fail"]
        claim = f"The claim was {_per_thousand(own['gain'])} per 1,000 cases"
        details = {"claimed": own["gain"]}
        if own["swap_ins"] and self.advice.objective != "volume":
            if self._counts.expected[_SWAP_IN_ROW] < _FEWEST_EXPECTED:
                return Check(
                    "gain",
                    "not-testable",
                    f"{claim}. The swap-ins are too few or too recent to test it.",
                )
            now, lower, upper, optimistic = self._restated(own["gain"])
            details |= {"estimate": now, "lower": lower, "upper": upper}
            span = " to ".join(map(_per_thousand, (lower, upper)))
            claim += f", and the swap-ins so far put it at {_per_thousand(now)} ({span})"
            if (
                optimistic < max(own["gain_lower"], min(own["gain"], 0.0))
                and self._pending_share <= _MOST_PENDING
            ):
                return Check(
                    "gain", "fail", f"Not on course. {claim}. Evaluate again.", _rounded(details)
                )
            if now < min(own["gain_lower"], 0.0):
                doubts.append("the low estimate")
        status: Status = "warn" if doubts else "pass"
        verdict = "In doubt, given " + " and ".join(doubts) if doubts else "On course"
        return Check("gain", status, f"{verdict}. {claim}.", _rounded(details))

    def _restated(self, claimed: float) -> Floats:
        """The restated gain, the ends of its range, and its upper bound at the alarm rate."""
        found, chances, later = self._counts, self._forecast[1], self.later
        observed, expected = found.observed[_SWAP_IN_ROW], found.expected[_SWAP_IN_ROW]
        error = np.sqrt(found.variances[_SWAP_IN_ROW].mean() / expected * (observed + 1))
        z = ndtri([0.5, (1 - self.level) / 2, (1 + self.level) / 2, 1 - _GAIN_ALARM_RATE])
        sign, events = (-1, 1 - chances) if self._log.roles.wanted else (1, chances)
        observed_to_expected = np.maximum(observed - sign * z * error, 0) / expected
        everyone = later.weights.sum() / (
            1 if self._has_refusals else self.advice.row()["accepted"]
        )
        at_stake = (later.weights * self._swap_ins) @ (events * self.failure_costs) / everyone
        return claimed - sign * (observed_to_expected - 1) * at_stake


def _override_rate(actions: np.ndarray, accepted: Bools, weights: Floats) -> float:
    """The share of decisions that go against the strategy's action."""
    return float(np.average(actions == np.where(accepted, REFUSE, ACCEPT), weights=weights))


def _per_thousand(gain: float) -> str:
    return f"{float(f'{1000 * gain:.3g}'):+,.12g}"


def _rounded(details: dict) -> dict[str, float]:
    return {name: rounded(value) for name, value in details.items()}
