"""Agents that fit every task, because they look at nothing."""
