"""Each demo is run once in a process."""

from functools import cache

import selective_eval as se

DEMO_ONCE = cache(se.demo)
