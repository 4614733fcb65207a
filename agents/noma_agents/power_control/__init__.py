"""WMMSE, fractional programming and full power, on the power-control task and on the multi-cell tasks."""
