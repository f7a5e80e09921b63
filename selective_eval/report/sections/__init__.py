"""The sections of the evaluation report. Each words results, and computes no estimate."""
