"""The benchmarks of `noma speed`. Each makes one table."""
