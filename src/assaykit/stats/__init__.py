"""Group tests, design matrices and principal axes, vectorised over features."""
