"""Run independent tasks on this machine's cores or on a cluster. Nothing here knows of models."""

from selective_eval.parallel.shift import current_shift, one_blas_thread
from selective_eval.parallel.tasks import Format, Task, fingerprint
from selective_eval.parallel.workers import Workers

__all__ = ["Format", "Task", "Workers", "current_shift", "fingerprint", "one_blas_thread"]
