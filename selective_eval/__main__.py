"""Let ``python -m selective_eval`` stand for the ``selective-eval`` command."""

from selective_eval.cli import main

if __name__ == "__main__":
    main()
