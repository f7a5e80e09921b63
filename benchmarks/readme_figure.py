"""Draw the README's chart from the demo: ``python -m benchmarks.readme_figure out/demo``."""

import sys
from pathlib import Path

import selective_eval as se

if __name__ == "__main__":
    figure = se.plots.curve(se.load(Path(sys.argv[1]) / "evaluation.nc"))
    figure.savefig(Path(__file__).parent.parent / "docs" / "figures" / "demo.png", dpi=100)
