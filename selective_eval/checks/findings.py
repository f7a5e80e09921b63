"""What the design checks share: their false-alarm rate and the form of their numbers."""

FALSE_ALARM_RATE = 0.01


def rounded(value: float) -> float:
    """Keep ten decimals, so that the order of a sum never shows in a saved result."""
    return round(float(value), 10) + 0.0


def chance_of(p_value: float) -> str:
    """Word a p-value."""
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
