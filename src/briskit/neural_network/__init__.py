"""Multi-layer perceptrons, trained by backpropagation.

To see how a network learns, read in this order:

- `_backpropagation`: the forward pass, the backward pass and the gradient, with their equations.
- `_units`: the activation functions, dropout and the losses, each with its derivative.
- `_optimizers` and `_lbfgs`: from a gradient to new weights.
- `_passes`: the loops over batches, and how threads share a batch.
- `_base`: epochs, validation and when to stop.

`_network` lays the matrices out in memory, and `_products` multiplies them.
"""

from briskit.neural_network._classifier import MLPClassifier
from briskit.neural_network._regressor import MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
