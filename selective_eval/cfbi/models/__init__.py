"""One file for each model: its equations, its priors, and what turns a draw into outcomes."""
