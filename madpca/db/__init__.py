"""Connections, transactions and the installer."""
