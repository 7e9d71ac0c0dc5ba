"""The conjugate gradient method, for systems that are too large to write down."""

from collections.abc import Callable

import numpy as np

from briskit._runtime.threads import checkpoint

Operator = Callable[[np.ndarray], np.ndarray]


def conjugate_gradient(
    multiply: Operator,
    right: np.ndarray,
    precondition: Operator,
    is_done: Callable[[np.ndarray, float], bool],
    max_steps: int,
) -> tuple[np.ndarray, int]:
    """Solve A x = `right` for a positive semi-definite A. Returns x and the number of steps.

    `is_done` sees the residual, and the share that is left of its preconditioned length.
    """
    solution, residual = np.zeros(right.shape), right.copy()
    direction = precondition(residual)
    size = first_size = np.vdot(residual, direction)
    for step in range(max_steps):
        checkpoint()
        image = multiply(direction)
        curvature = np.vdot(direction, image)
        if not curvature > 0:
            return (solution if step else direction), step
        solution += size / curvature * direction
        residual -= size / curvature * image
        preconditioned = precondition(residual)
        previous, size = size, np.vdot(residual, preconditioned)
        if is_done(residual, np.sqrt(max(size, 0) / first_size)):
            return solution, step + 1
        direction *= size / previous
        direction += preconditioned
    return solution, max_steps
