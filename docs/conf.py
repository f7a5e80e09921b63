"""Build the manual with `make docs`. Its source is the repository, so links work in both."""

from click.testing import CliRunner
from sphinx.application import Sphinx

import selective_eval
from selective_eval.cli.group import cli
from selective_eval.cli.topics import TopicalCommand

project, release = "selective-eval", selective_eval.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
include_patterns = ["index.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/*.md", "notebooks/*.ipynb"]
exclude_patterns = [".*", "out", "benchmarks", "tests", "selective_eval"]
html_theme, html_title, html_show_copyright = "furo", project, False

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
# The notebooks are stored with their outputs, and the tests run them.
nb_execution_mode = "off"

autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar, napoleon_use_param, napoleon_use_rtype = True, False, False
toc_object_entries_show_parents = "hide"


def _add_each_commands_help(app: Sphinx, page: str, source: list[str]) -> None:
    if page != "docs/flags":
        return
    for name, command in cli.commands.items():
        arguments = [name, "--help", *["all"] * isinstance(command, TopicalCommand)]
        shown = CliRunner().invoke(cli, arguments, prog_name=project, catch_exceptions=False)
        source[0] += f"\n## {name}\n\n```text\n{shown.output}```\n"


def setup(app: Sphinx) -> None:
    """Take the page of flags from the parser."""
    app.connect("source-read", _add_each_commands_help)
