"""Off-policy evaluation from logged contexts, actions and rewards."""
