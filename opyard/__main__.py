"""`python -m opyard`."""

from .cli import main

raise SystemExit(main())
