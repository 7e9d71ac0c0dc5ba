"""Linear models, from the perceptron to the elastic net.

The exact solvers never touch rows: they ask a `Dataset` (see `briskit._engines.rows`) for sums of
statistics, and each estimator's `_fit_dataset` turns the answers into fitted attributes.

- `_least_squares` solves from the scatter matrix, or a QR factor where that would lose digits.
- `_lasso_solver` runs `_coordinate_descent` on the same matrix, or on working sets of columns.
- `_newton` minimises the classifiers' losses, from the sums in `_loss_sums`.

The stochastic learners share the one loop in `_sgd_loop`.
"""

from briskit.linear_model._lasso import ElasticNet, Lasso, enet_path, lasso_path
from briskit.linear_model._logistic import LogisticRegression, logistic_path
from briskit.linear_model._regression import LinearRegression, Ridge

__all__ = [
    "ElasticNet",
    "Lasso",
    "LinearRegression",
    "LogisticRegression",
    "Ridge",
    "enet_path",
    "lasso_path",
    "logistic_path",
]
