"""Every way to estimate a policy's failure rate. ``registry.py`` lists them."""
