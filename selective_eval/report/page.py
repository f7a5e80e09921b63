"""Render a template to one self-contained HTML page."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from selective_eval.report.figures import data_uri


def render(template: str, **context: Any) -> str:
    """Fill a template from ``report/templates``. Every value is escaped."""
    environment = Environment(
        loader=PackageLoader("selective_eval.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["data_uri"] = data_uri
    return environment.get_template(template).render(**context)
