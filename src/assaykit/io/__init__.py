"""Files in and out: tables, matrices, sample sheets, output folders, models and the cache."""
