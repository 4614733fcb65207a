"""Agents for the grant-free task."""
