"""Each expression command as one call, from files to an output folder."""
