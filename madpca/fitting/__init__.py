"""The client's share of a fit."""
