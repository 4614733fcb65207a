"""Grant-free access: devices send to one site whenever they like, and nobody schedules them."""
