"""Linear models, from the perceptron to the elastic net.

The exact solvers do not need the rows: they ask a `Dataset` (see `briskit._engines.rows`) for sums
of statistics, and each estimator's `_fit_dataset` turns the answers into fitted attributes.

- `_least_squares` solves from the scatter matrix, or a QR factor where that would lose digits.
- `_lasso_solver` runs `_coordinate_descent` on the same matrix, or on working sets of columns.
- `_newton` minimises the classifiers' losses, from the sums in `_loss_sums`.

A few shortcuts for wide data read rows directly, and are taken only for a local `Rows`.

The stochastic learners share the one loop in `_sgd_loop`.
"""

from briskit.linear_model._lasso import ElasticNet, Lasso, enet_path, lasso_path
from briskit.linear_model._logistic import LogisticRegression, logistic_path
from briskit.linear_model._perceptron import Adaline, Perceptron
from briskit.linear_model._ransac import RANSACRegressor
from briskit.linear_model._regression import LinearRegression, Ridge
from briskit.linear_model._sgd import SGDClassifier, SGDRegressor

__all__ = [
    "Adaline",
    "ElasticNet",
    "Lasso",
    "LinearRegression",
    "LogisticRegression",
    "Perceptron",
    "RANSACRegressor",
    "Ridge",
    "SGDClassifier",
    "SGDRegressor",
    "enet_path",
    "lasso_path",
    "logistic_path",
]
