"""Adapters for libraries that noma-envs does not require. Each module imports its library."""
