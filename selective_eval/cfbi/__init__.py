"""The hidden-confounder models: priors, likelihoods, PyMC models, sampling and counterfactuals."""
