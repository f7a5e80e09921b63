"""The analyses that users run, each calling the layers below it."""
