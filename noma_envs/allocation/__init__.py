"""Making a plan: who shares each link, and with how much power."""
