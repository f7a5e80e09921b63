"""The published model in other tools, to compare ours with."""
