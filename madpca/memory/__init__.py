"""Models and rows in memory, with no database."""
