"""Compiled likelihoods with their gradients. They take and return arrays, and know no PyMC.

Every model gives a case two linear predictors: ``a`` for refusal and ``b`` for failure. A case's
state is two signs: refused is +1 and accepted -1; failed is +1, fine -1 and unknown 0. What else a
model needs, such as a correlation or two loadings, is its ``shape`` vector.
"""
