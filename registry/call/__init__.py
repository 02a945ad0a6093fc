"""Running a call: its arguments, selection, plan, outputs and verification."""
