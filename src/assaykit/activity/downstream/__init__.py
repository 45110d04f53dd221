"""What follows from activity scores: comparisons, survival, and signalling between cells."""
