"""The one meaning that each term has in the report."""

from collections.abc import Iterator

from selective_eval.report.findings import Findings
from selective_eval.report.page import Block, facts
from selective_eval.report.words import capitalised


def terms(findings: Findings) -> Iterator[Block]:
    """Define the terms that this report uses."""
    words, roles = findings.words, findings.log.roles
    accepted, refused = words.accepted, words.refused
    meanings = {
        "Log": "The table of past decisions that was evaluated.",
        "Decider": "Whoever made a decision, such as a judge or an underwriter.",
        "Policy": "A score or a rule that decides every case alone.",
        "Strategy": "A few rules that accept, refuse or refer each case.",
        "Referred": "Decided as it is today.",
        "Volume": f"The share of all cases that are {accepted}.",
        "Swap-in, swap-out": f"A case that would be newly {accepted}, or newly {refused}.",
        capitalised(words.rate): f"The {words.events} as a share of the {accepted} cases.",
        "Per 1,000 cases": f"A count for each 1,000 cases, whether {accepted} or {refused}.",
        "Risk ratio": f"How many times as often some {refused} cases would {words.bad} as similar "
        f"{accepted} cases suggest. At 1, they are no worse than they look.",
        "Break-even": "The value at which a gain would vanish.",
        "Hidden correlation": "How closely whatever the deciders saw beyond the log is tied to the "
        "outcome, from 0 (not at all) to 1. The diagnostics call it rho.",
        "Headline": "The model from which the recommendation and the sections' figures come.",
    }
    if roles.decider:
        meanings["Leniency"] = f"The share of a decider's cases that are {accepted}."
    if roles.strata:
        meanings["Stratum"] = "A place or time within which cases reach deciders at random."
    if roles.has_strategy:
        meanings["Override"] = "A person's decision against today's rules or cut-off."
    if roles.knockout:
        meanings["Knock-out"] = "A rule that bars a case under every strategy."
    if roles.proxy:
        meanings["Proxy"] = "An outcome that was seen elsewhere, as by a credit bureau."
    yield facts(dict(sorted(meanings.items())))
