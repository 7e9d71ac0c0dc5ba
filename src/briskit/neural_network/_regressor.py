"""The multi-layer perceptron for numbers."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from briskit._runtime.inputs import check_targets, check_weights
from briskit._runtime.parameters import one_of
from briskit.neural_network._base import MultilayerPerceptron, is_stochastic
from briskit.neural_network._documentation import with_shared_sections


@with_shared_sections
class MLPRegressor(RegressorMixin, MultilayerPerceptron):
    """A fully connected neural network that predicts numbers. Give it scaled columns and targets.

    For a batch of n rows with weights w, it descends::

        (sum_i w_i * loss(y_i, outputs_i) + alpha / 2 * sum(coefs_ ** 2)) / (n * mean_weight)

    The loss of several targets is the sum of theirs.

    Parameters
    ----------
    loss : {"squared_error", "poisson"}, default="squared_error"
        Half the squared error, or half the Poisson deviance of an exponential output, for counts.
    {parameters}

    Attributes
    ----------
    {attributes}
    """

    _rules = MultilayerPerceptron._rules | {"loss": one_of("squared_error", "poisson")}

    def __init__(
        self,
        loss: str = "squared_error",
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        dropout: float = 0.0,
    ) -> None:
        self.loss = loss
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.power_t = power_t
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.warm_start = warm_start
        self.momentum = momentum
        self.nesterovs_momentum = nesterovs_momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change
        self.max_fun = max_fun
        self.dropout = dropout

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse X, and one or more columns of targets. float32 X is faster."""
        return self._learn(X, y, sample_weight, partial=False)

    @available_if(is_stochastic)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Run one epoch over these rows."""
        return self._learn(X, y, sample_weight, partial=True)

    def _encode(
        self, y: Any, sample_weight: Any, n_rows: int, resumes: bool, **options: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        targets = check_targets(self, y, n_rows, multi_output=True).reshape(n_rows, -1)
        if self.loss == "poisson" and targets.min() < 0:
            raise ValueError(f"loss='poisson' needs y >= 0, but y holds {targets.min()}.")
        if resumes and targets.shape[1] != self.n_outputs_:
            raise ValueError(f"y has {targets.shape[1]} columns, but it had {self.n_outputs_}.")
        self.n_outputs_ = targets.shape[1]
        self.out_activation_ = "exp" if self.loss == "poisson" else "identity"
        return targets, check_weights(sample_weight, n_rows)

    def _score(self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
        """R², averaged over the targets. That of a constant target is 1 if exact, or else 0."""
        targets, shares = targets.astype(np.float64), (weights / weights.sum())[:, None]
        errors = (shares * (outputs - targets) ** 2).sum(axis=0)
        offsets = targets - targets[0]
        variances = (shares * (offsets - (shares * offsets).sum(axis=0)) ** 2).sum(axis=0)
        return float(np.where(variances > 0, 1 - errors / variances, errors == 0).mean())

    def predict(self, X: Any) -> np.ndarray:
        """Predictions of shape (n_rows,), or (n_rows, n_targets) if y had several columns."""
        outputs = self._outputs(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
