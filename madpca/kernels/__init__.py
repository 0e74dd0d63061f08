"""The NumPy code. The installer also copies these modules into PL/Python, so each imports only NumPy."""
