"""Batches in pieces. Python sees Ctrl-C only between calls to kernels, so no call may take long."""

from collections.abc import Iterator

STEPS_A_CALL = 10**7  # of a kernel's innermost loop: some hundredths of a second


def chunks(count: int, steps_each: float) -> Iterator[slice]:
    """Slices of `range(count)` that each take about `STEPS_A_CALL` steps, or hold one item."""
    size = max(1, int(STEPS_A_CALL // steps_each))
    return (slice(start, start + size) for start in range(0, count, size))
