"""Data frames, files, SQLAlchemy and scikit-learn."""
