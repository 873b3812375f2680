"""Arrays in, arrays out: no statistics, no input checks."""
