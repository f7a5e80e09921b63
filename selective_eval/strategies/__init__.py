"""Search for a strategy that beats today's, and score the choice on cases that it never saw."""
