"""Agents for the clustering tasks."""
