"""Solvers and rules for any one-slot multi-cell problem: minimum rates, the uplink, and any number of places."""
