"""Let ``python -m selective_eval`` stand for the ``selective-eval`` command."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # -m puts the current folder first on the path, where a random.py beside the data would be run.
    if not sys.flags.safe_path and Path(sys.path[0]) != Path(__file__).parents[1]:
        del sys.path[0]

    from selective_eval.cli import main

    main()
