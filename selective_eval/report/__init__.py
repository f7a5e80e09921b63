"""Plots and HTML. Everything here reads a result and computes no estimate."""
