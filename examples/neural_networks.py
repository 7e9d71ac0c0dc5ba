"""Multi-layer perceptrons on iris and on handwritten digits, with their histories."""

import warnings

import numpy as np
from gallery import SMALL, panels, save
from sklearn.exceptions import ConvergenceWarning

from briskit import plots
from briskit.datasets import load_digits, load_iris, load_mnist
from briskit.model_selection import train_test_split
from briskit.neural_network import MLPClassifier

warnings.simplefilter("ignore", ConvergenceWarning)  # each network gets a set number of epochs
ax = panels(2, 2)

X, y = load_iris(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=1 / 3, random_state=1)
# All four columns are in centimetres, so one mean and one spread serve them all.
X_train, X_test = ((part - X_train.mean()) / X_train.std() for part in (X_train, X_test))
iris = MLPClassifier((16,), "logistic", batch_size=2, max_iter=100, random_state=1)
iris.fit(X_train, y_train)
print(f"Iris, a 4-16-3 sigmoid network: accuracy {iris.score(X_test, y_test):.3f}")
plots.plot_history(iris, "loss", ax=ax[0]).set_title("Iris")

name, digits = ("Digits", load_digits()) if SMALL else ("MNIST", load_mnist())
n_train = 1500 if SMALL else 60_000
X, X_test = np.split((digits.data / digits.data.max()).astype(np.float32), [n_train])
y, y_test = np.split(digits.target, [n_train])
settings = {"max_iter": 20, "early_stopping": True, "n_iter_no_change": np.inf, "random_state": 1}

network = MLPClassifier((32, 16), batch_size=64, **settings).fit(X, y)
print(f"{name}, hidden layers of 32 and 16: accuracy {network.score(X_test, y_test):.4f}")
plots.plot_history(network, "loss", ax=ax[1]).set_title(f"{name}: loss")
plots.plot_history(network, "score", ax=ax[2]).set(title=f"{name}: accuracy", ylabel="Accuracy")

# Squared error passes back little from a saturated output, so it learns more slowly.
settings |= {"solver": "sgd", "momentum": 0, "learning_rate_init": 0.5, "batch_size": 100}
losses = {
    title: MLPClassifier((50,), "logistic", loss=loss, **settings).fit(X, y)
    for title, loss in [("cross-entropy", "log_loss"), ("squared error", "squared_error")]
}
for title, model in losses.items():
    print(f"{name}, 50 sigmoid units, {title}: accuracy {model.score(X_test, y_test):.4f}")
plots.plot_history(losses, "score", ax=ax[3]).set(title="Two losses", ylabel="Validation accuracy")
save("neural_networks")
