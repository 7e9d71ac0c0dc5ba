"""The multi-layer perceptron for classes and for sets of labels."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import log_expit, log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from briskit._engines.argmax import best_classes
from briskit._runtime.inputs import check_labels, check_weights, class_weights, encode_labels
from briskit._runtime.parameters import CLASS_WEIGHT, one_of
from briskit._runtime.state import expect_array
from briskit.neural_network._base import MultilayerPerceptron, is_stochastic
from briskit.neural_network._documentation import with_shared_sections


@with_shared_sections
class MLPClassifier(ClassifierMixin, MultilayerPerceptron):
    """A fully connected neural network that classifies. Give it scaled columns.

    For a batch of n rows with weights w, it descends::

        (sum_i w_i * loss(y_i, outputs_i) + alpha / 2 * sum(coefs_ ** 2)) / (n * mean_weight)

    Two classes share one logistic output, and more have a softmax. If y is a matrix of zeros and
    ones, each column is a label of its own with a logistic output.

    Parameters
    ----------
    {parameters}
    loss : {"log_loss", "squared_error"}, default="log_loss"
        Cross-entropy, or half the squared distance of logistic outputs from the one-hot target.
    class_weight : dict, "balanced" or None, default=None
        A factor for the weights of each class's rows. "balanced" gives all classes the same total.

    Attributes
    ----------
    classes_ : ndarray
        The sorted classes, or the numbers of the columns of a matrix of labels.
    {attributes}
    """

    _rules = MultilayerPerceptron._rules | {
        "loss": one_of("log_loss", "squared_error"),
        "class_weight": CLASS_WEIGHT,
    }
    classes_: np.ndarray
    _multilabel = False

    def __init__(
        self,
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
        loss: str = "log_loss",
        class_weight: Any = None,
    ) -> None:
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
        self.loss = loss
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse X, and classes or a matrix of labels. float32 X is faster."""
        return self._learn(X, y, sample_weight, partial=False)

    @available_if(is_stochastic)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Run one epoch over these rows. The first call must name all `classes`."""
        if classes is None and not hasattr(self, "classes_"):
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs all rows at once. Give partial_fit a dict, "
                "for example from sklearn.utils.class_weight.compute_class_weight."
            )
        named = self.classes_ if classes is None else np.unique(classes)
        return self._learn(X, y, sample_weight, partial=True, named=named)

    def _encode(
        self, y: Any, sample_weight: Any, n_rows: int, resumes: bool, **options: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        y = check_labels(self, y.toarray() if sp.issparse(y) else y, n_rows, multi_output=True)
        weights, named = check_weights(sample_weight, n_rows), options.get("named")
        if multilabel := y.ndim == 2 and y.shape[1] > 1:
            if y.dtype.kind not in "biuf" or not ((y == 0) | (y == 1)).all():
                raise ValueError("A y with several columns must hold only the labels 0 and 1.")
            if self.class_weight is not None:
                raise ValueError("class_weight needs one class for each row; use sample_weight.")
            classes, targets = np.arange(y.shape[1]), y
        else:
            classes, codes = encode_labels(check_labels(self, y, n_rows))
            if named is not None:
                classes, codes = named, _positions(classes, named)[codes]
            if self.class_weight is not None:
                weights *= class_weights(self.class_weight, classes, codes, weights)[codes]
                if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
                    raise ValueError(
                        "Class weights must be finite, not negative, and not all zero."
                    )
            targets = codes[:, None]
        if resumes and hasattr(self, "classes_"):
            self._require_same_classes(classes, multilabel, partial=named is not None)
        self.classes_, self._multilabel = classes, multilabel
        self.n_outputs_ = 1 if self._is_binary else len(classes)
        separate = multilabel or self._is_binary or self.loss == "squared_error"
        self.out_activation_ = "logistic" if separate else "softmax"
        return targets, weights

    def _require_same_classes(self, classes: np.ndarray, multilabel: bool, partial: bool) -> None:
        if multilabel != self._multilabel:
            raise ValueError("y cannot change between one class a row and a matrix of labels.")
        if not np.array_equal(classes, self.classes_):
            raise ValueError(
                f"{'partial_fit' if partial else 'warm_start'} can only be used where `y` has the "
                "same classes as in the previous call to fit. "
                f"Previously got {self.classes_}, `y` has {classes}"
            )

    @property
    def _is_binary(self) -> bool:
        return len(self.classes_) == 2 and not self._multilabel

    def _strata(self, targets: np.ndarray) -> np.ndarray | None:
        return (
            None
            if self._multilabel
            else targets[:, 0].astype(np.min_scalar_type(len(self.classes_)))
        )

    def _decisions(self, outputs: np.ndarray) -> np.ndarray:
        """A column of class numbers, or the matrix of labels."""
        if self._multilabel or self._is_binary:
            return (outputs > 0.5).astype(int)
        return best_classes(np.arange(outputs.shape[1]), outputs)[:, None]

    def _score(self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
        right = (self._decisions(outputs) == targets).all(axis=1)
        return float(weights[right].sum() / weights.sum())

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row, or a matrix with a 1 for each likely label."""
        self._require_fitted("coefs_")
        decisions = self._decisions(self._probabilities(X))
        return decisions if self._multilabel else self.classes_.take(decisions[:, 0])

    def _probabilities(self, X: Any) -> np.ndarray:
        """The outputs, scaled to a sum of 1 where separate units stand for exclusive classes."""
        if self._multilabel or self._is_binary or self.out_activation_ == "softmax":
            return self._outputs(X)
        return np.exp(self.predict_log_proba(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class or label, of shape (n_rows, n_classes)."""
        self._require_fitted("coefs_")
        outputs = self._probabilities(X)
        return np.hstack((1 - outputs, outputs)) if self._is_binary else outputs

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`, which stays finite where that rounds to zero."""
        scores = self._outputs(X, "identity")
        if self._multilabel or self._is_binary:
            return log_expit(scores if self._multilabel else np.hstack((-scores, scores)))
        return log_softmax(scores if self.out_activation_ == "softmax" else log_expit(scores), 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _check_state(self) -> None:
        super()._check_state()
        binary = self.n_outputs_ == 1 and self._is_binary
        expect_array("classes_", self.classes_, None, (2 if binary else self.n_outputs_,))


def _positions(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    position = {label: code for code, label in enumerate(classes.tolist())}
    if unknown := [label for label in labels.tolist() if label not in position]:
        raise ValueError(f"y holds {unknown}, which are not among the classes {classes.tolist()}.")
    return np.array([position[label] for label in labels.tolist()])
