"""The kit without its largest cases, for the tests that are about something else."""

from functools import partial

from opyard import testing

check = partial(testing.check_backend, stretch=False)
