"""Pages, charts and terminal text, from the records in ``findings.py``."""
