"""Kernel mean embeddings of counterfactual distributions."""
