"""Evaluate a decision policy when outcomes were recorded only for accepted cases."""

import lazy_loader

# ``__init__.pyi`` lists the public names. Each is imported on first use, so that the import of
# the package is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.1.0"
