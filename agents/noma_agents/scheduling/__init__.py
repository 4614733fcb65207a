"""Agents for the tasks with a memory: Fair and Traffic."""
