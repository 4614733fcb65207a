"""Agents for the multi-cell tasks."""
