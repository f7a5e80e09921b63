"""Bounds, sensitivity, design checks and the verdict."""
