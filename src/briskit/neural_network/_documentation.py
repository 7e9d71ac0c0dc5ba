"""The parts of the docstring that the classifier and the regressor share."""

from textwrap import indent
from typing import TypeVar

Class = TypeVar("Class", bound=type)

_PARAMETERS = """\
hidden_layer_sizes : int or sequence of int, default=(100,)
    The number of units in each hidden layer. An empty sequence gives a linear model.
activation : {"relu", "logistic", "tanh", "identity"}, default="relu"
    The function of the hidden units.
solver : {"adam", "sgd", "lbfgs"}, default="adam"
    The first two step once for each batch. "lbfgs" uses all rows for each step, and suits small
    data. It has no epochs, so the settings of batches, rates and early stopping do not apply.
alpha : float, default=0.0001
    The strength of the L2 penalty. Biases are not penalised.
batch_size : int or "auto", default="auto"
    The rows in a batch, or all if there are fewer. "auto" is 200.
learning_rate : {"constant", "invscaling", "adaptive"}, default="constant"
    The schedule of "sgd". "invscaling" is ``learning_rate_init / (t_ + 1) ** power_t``.
    "adaptive" divides the rate by 5 whenever training would stop, until it is below 1e-6.
learning_rate_init : float, default=0.001
    The learning rate at the start.
power_t : float, default=0.5
    The exponent of "invscaling".
max_iter : int, default=200
    The most epochs, or iterations of "lbfgs".
shuffle : bool, default=True
    Whether each epoch takes the rows in a new random order.
random_state : int, RandomState or None, default=None
    Seeds the first weights, the validation rows, the shuffles and dropout.
tol : float, default=1e-4
    The least gain, in training loss or validation score, that counts as progress. "lbfgs" stops
    when no derivative is larger.
verbose : bool, default=False
    Whether to print each epoch's loss.
warm_start : bool, default=False
    Whether `fit` starts from the weights that the model has.
momentum : float, default=0.9
    The share of its last step that "sgd" repeats.
nesterovs_momentum : bool, default=True
    Whether "sgd" looks ahead along its momentum.
early_stopping : bool, default=False
    Whether to judge epochs on rows that are held out, and keep the weights of the best.
validation_fraction : float, default=0.1
    The share of the rows that `early_stopping` holds out.
beta_1, beta_2 : float, default=0.9 and 0.999
    How slowly Adam's running means of the gradient and of its square forget.
epsilon : float, default=1e-8
    What Adam adds to its denominator.
n_iter_no_change : int or inf, default=10
    Training stops after more than this many epochs in a row without progress.
max_fun : int, default=15000
    "lbfgs" starts no further iteration once it has computed the loss this often.
dropout : float, default=0.0
    The share of hidden units that is silenced at random for each training row. Not for "lbfgs"."""

_ATTRIBUTES = """\
coefs_ : list of ndarray
    The weights from each layer to the next, of shape (n_units, n_next_units).
intercepts_ : list of ndarray
    The biases of each layer after the input.
n_layers_, n_outputs_ : int
    The number of layers, with input and output, and of units in the last.
out_activation_ : str
    The function of the output units.
loss_ : float
    The objective: its mean over the last epoch, or where "lbfgs" ended.
loss_curve_ : list of float
    `loss_` after each epoch. "lbfgs" has neither this nor the next four.
best_loss_ : float or None
    The lowest `loss_`; None with `early_stopping`.
validation_loss_curve_ : list of float or None
    With `early_stopping`, the held-out rows' mean loss after each epoch, without the penalty.
validation_scores_ : list of float or None
    Likewise, their `score`.
best_validation_score_ : float or None
    The score of the epoch whose weights were kept.
n_iter_, t_ : int
    The epochs or iterations of the last call, and the rows that all epochs have seen.
n_features_in_ : int
    The number of columns of X.
feature_names_in_ : ndarray of str
    Their names, if X had any."""


def with_shared_sections(cls: Class) -> Class:
    """Fill in ``{parameters}`` and ``{attributes}`` in a class's docstring."""
    lines = []
    for line in (cls.__doc__ or "").splitlines():
        section = {"{parameters}": _PARAMETERS, "{attributes}": _ATTRIBUTES}.get(line.strip())
        lines.append(line if section is None else indent(section, line[: line.index("{")]))
    cls.__doc__ = "\n".join(lines)
    return cls
