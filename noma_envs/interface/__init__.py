"""What agents give and get: action formats, observations and views."""
