"""What every other package shares. Nothing here knows of files of cases, logs or models.

The names below are those that most modules use. None of them waits for pandas to load.
"""

from selective_eval.core.arrays import Bools, Floats, Ints, group_means, ratio
from selective_eval.core.caching import once_per_argument
from selective_eval.core.kinds import as_tuple, require_between, require_count
from selective_eval.core.messages import InputError, notify, quoted, unknown_name
from selective_eval.core.options import Options, from_mapping, option, options_of, with_keywords
from selective_eval.core.records import DECIDERS, LOGGED, Check, Curve, Verdict, failed_names
