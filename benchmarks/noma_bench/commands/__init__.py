"""The subcommands of `noma`, each with a `run` function, and what they share."""
