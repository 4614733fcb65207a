"""The schedulers of the city network."""
