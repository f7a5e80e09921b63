"""What every other package shares. Nothing here knows of files of cases, logs or models."""
