"""From positions to gains: path loss, shadowing, fading, what is known of them, and replayed traces."""
