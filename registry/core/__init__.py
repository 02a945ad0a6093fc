"""What every other folder needs: errors, dtypes, Specs, fork safety and the plan cache."""
