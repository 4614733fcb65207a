"""Multi-agent learners in which all agents share one network."""
