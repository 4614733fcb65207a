"""Radio physics that every task shares: geometry, propagation, fading and the link formulas."""
