"""The outcome model: its stages, and the one place where they are composed."""
