"""Evaluate a decision policy when outcomes were recorded only for accepted cases."""

import lazy_loader

# ``__init__.pyi`` lists the public names. Each is imported on first use, so that the import of
# the package is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.1.0"


def __reduce_ex__(protocol: int) -> tuple[object, ...]:
    """Let joblib and Dask send a function that uses this package. It is no plain module to them."""
    return __import__, (__name__,)
