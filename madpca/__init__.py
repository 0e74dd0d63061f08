"""Principal component analysis inside PostgreSQL."""
