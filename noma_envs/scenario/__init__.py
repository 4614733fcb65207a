"""Where sites and users stand, how they move, and who serves whom."""
