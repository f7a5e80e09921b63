"""Files to typed columns, for both workflows. Nothing here knows about decisions."""
