"""For each analysis, a module of the same name with its ``findings`` and its ``page``."""
