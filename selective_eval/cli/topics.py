"""Keep ``--help`` short: it shows the flags of a first run, and ``--help TOPIC`` shows the rest.

A flag that no topic names belongs to the first page.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import click

from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.core import unknown_name
from selective_eval.core.options import Options, options_of
from selective_eval.kernel.settings import KernelSettings
from selective_eval.strategies.settings import Aims
from selective_eval.tables.options import ReadOptions

_EVERY_FLAG = "all"


@dataclass(frozen=True)
class Topic:
    """A line about a topic, and under each of its headings the options' names, between spaces."""

    summary: str
    headings: Mapping[str, str]


def _names(group: type[Options]) -> str:
    return " ".join(declared.name for declared in options_of(group))


_READING = Topic(
    "Sheets, delimiters, encodings, dates and missing values.",
    {"Reading the file": _names(ReadOptions)},
)
LOG_TOPICS = {
    "columns": Topic(
        "Other labels, a second file, weights and kinds of feature.",
        {
            "Labels": "refused undecided success pending not_taken_up wanted",
            "The refused in a file of their own": "refused_file refused_weight",
            "Rows": "id cluster weight count drop_incomplete",
            "Features": "categorical order known_beforehand decision_only outcome_only splines",
        },
    ),
    "courts": Topic(
        "How cases reach deciders, and fairness between groups.",
        {
            "Deciders": "strata decider_within random_assignment",
            "Fairness": "groups disparity",
        },
    ),
    "lending": Topic(
        "Cut-offs, young loans, bureau outcomes, losses and trials.",
        {
            "The old strategy": "old_score old_cutoff old_rule old_probability knockout",
            "Ages and periods": "horizon duration start end as_of entry period",
            "Bureau outcomes": "proxy proxy_age proxy_sensitivity proxy_specificity "
            "proxy_selection",
            "Losses": "exposure loss_amount",
            "A trial of the refused": "trial trial_probability target_width",
        },
    ),
    "strategy": Topic(
        "Champions and rules, profit, and limits on the recommendation.",
        {
            "Policies": "rules champion out_of_sample unscored rates operating_rate",
            "The recommendation": f"gain loss target_bad_rate {_names(Aims)}",
        },
    ),
    "model": Topic(
        "Methods, your own assumptions, the sampler and clusters.",
        {
            "Methods": "methods level parcelling_factor seed",
            "Assumptions about the refused": "rho refused_multiple base_rate estimate_rho",
            "The sampler": f"{_names(Sampler)} scheduler",
        },
    ),
    "output": Topic(
        "The report's words, segments, exports and the exit status.",
        {
            "The report": "words failure_definition truth by",
            "Exports": "imputations training_set",
            "The terminal": "strict quiet",
        },
    ),
    "reading": _READING,
}
OPE_TOPICS = {
    "columns": Topic(
        "Weights, clusters, kinds of column and a second data set.",
        {
            "Rows": "weight cluster drop_incomplete logged_contexts",
            "Kinds of column": "categorical action_kind",
            "A second data set": "outcomes outcome",
        },
    ),
    "model": Topic(
        "Methods, quantiles, draws and kernels.",
        {
            "Methods": "methods out_of_sample level draws seed",
            "The reward's distribution": "quantiles tail thresholds",
            "Kernels": _names(KernelSettings),
        },
    ),
    "reading": _READING,
}


class TopicalCommand(click.Command):
    """A command whose ``--help`` may be followed by a topic."""

    def __init__(self, *arguments: Any, topics: Mapping[str, Topic], **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.topics = {
            name: topic
            for name, topic in topics.items()
            if any(map(self._flags_named, topic.headings.values()))
        }
        self._help = click.Option(
            ["-h", "--help"],
            is_flag=False,
            flag_value="",
            metavar="[TOPIC]",
            is_eager=True,
            expose_value=False,
            callback=self._show_help,
            help="Show this message, or a topic's flags.",
        )

    def get_help_option(self, ctx: click.Context) -> click.Option:
        return self._help

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """The first page."""
        named = [names for topic in self.topics.values() for names in topic.headings.values()]
        elsewhere = self._flags_named(" ".join(named))
        options = [one for one in self.get_params(ctx) if isinstance(one, click.Option)]
        _write_flags(ctx, formatter, "Options", [one for one in options if one not in elsewhere])
        with formatter.section("More flags, with --help TOPIC"):
            summaries = [(name, topic.summary) for name, topic in self.topics.items()]
            formatter.write_dl([*summaries, (_EVERY_FLAG, "Every flag.")])

    def _flags_named(self, names: str) -> list[click.Parameter]:
        """Those that this command has, in the order given."""
        own = {parameter.name: parameter for parameter in self.params}
        return [own[name] for name in names.split() if name in own]

    def _show_help(self, ctx: click.Context, option: click.Parameter, topic: str | None) -> None:
        if topic is None or ctx.resilient_parsing:
            return
        if topic and topic not in (*self.topics, _EVERY_FLAG):
            raise unknown_name("topic", topic, [*self.topics, _EVERY_FLAG])
        formatter = ctx.make_formatter()
        if topic not in self.topics:
            self.format_help(ctx, formatter)
        for name in (name for name in self.topics if topic in (name, _EVERY_FLAG)):
            for heading, names in self.topics[name].headings.items():
                _write_flags(ctx, formatter, heading, self._flags_named(names))
        click.echo(formatter.getvalue().strip("\n"))
        ctx.exit()


def _write_flags(
    ctx: click.Context,
    formatter: click.HelpFormatter,
    heading: str,
    parameters: Iterable[click.Parameter],
) -> None:
    if rows := [row for one in parameters if (row := one.get_help_record(ctx))]:
        with formatter.section(heading):
            formatter.write_dl(rows)
