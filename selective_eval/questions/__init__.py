"""The questions that a committee asks, each a plain function of completed outcomes."""
