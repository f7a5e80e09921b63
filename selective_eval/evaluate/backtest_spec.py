"""Run a backtest on the data and roles that a spec describes."""

from dataclasses import replace
from typing import Any

from selective_eval.core.messages import InputError, notify
from selective_eval.core.options import as_tuple, from_mapping
from selective_eval.evaluate.backtest import backtest
from selective_eval.evaluate.backtest_result import Backtest
from selective_eval.evaluate.spec import Spec
from selective_eval.log.roles import Roles
from selective_eval.tables.options import ReadOptions
from selective_eval.tables.read import read_table

_SHARED_WITH_EVALUATE = ("scores", "higher_is_safer", "rates", "methods", "level", "seed")


def backtest_spec(spec: Spec, design: dict[str, Any], running: dict[str, Any]) -> Backtest:
    """Read the table, with the hidden columns too, and backtest. ``design`` overrides the spec."""
    options = {key: spec.evaluate[key] for key in _SHARED_WITH_EVALUATE if key in spec.evaluate}
    extra = [*as_tuple(design.get("hidden")), *as_tuple(options.get("scores"))]
    carried = as_tuple(spec.roles.get("carried"))
    if "decision" in spec.roles or spec.refused_file:
        widened = replace(spec, roles={**spec.roles, "carried": [*carried, *extra]}, evaluate={})
        table, roles = widened.table_and_roles()
        roles["carried"] = carried
    elif spec.file is None:
        raise InputError("No data file is given. Name it after the command, or in the spec.")
    else:
        roles = dict(spec.roles)
        parsed = from_mapping(Roles, {"decision": ""} | roles, "role")
        columns = [name for name in dict.fromkeys([*parsed.columns, *extra]) if name]
        text = [name for name in parsed.text_columns if name]
        table = read_table(
            spec.file, ReadOptions.from_dict(spec.read), columns=columns, text_columns=text
        )
    for notice in table.attrs.get("notices", ()):
        notify(notice, running["progress"])
    settings = {"sampler": spec.sampler, "priors": spec.priors, **options, **design}
    return backtest(table, **roles, **settings, **running)
