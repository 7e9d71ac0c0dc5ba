"""The perceptron and Adaline on two iris columns, and what a learning rate does."""

import warnings

from gallery import panels, save

from briskit import plots
from briskit.datasets import load_iris
from briskit.linear_model import Adaline, Perceptron, SGDClassifier
from briskit.model_selection import train_test_split
from briskit.preprocessing import StandardScaler

iris = load_iris(as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(
    iris.data.iloc[:, 2:], iris.target, test_size=0.3, stratify=iris.target, random_state=1
)
scaler = StandardScaler().set_output(transform="pandas").fit(X_train)
X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)

perceptrons = [Perceptron(eta0=0.1, random_state=seed).fit(X_train, y_train) for seed in range(100)]
scores = [perceptron.score(X_test, y_test) for perceptron in perceptrons]
print(f"Perceptron over 100 seeds: accuracy {min(scores):.3f} to {max(scores):.3f}")
sgd = SGDClassifier(loss="log_loss", random_state=0).fit(X_train, y_train)
print(f"Logistic loss by stochastic gradient descent: {sgd.score(X_test, y_test):.3f}")

ax = panels(2, 2)
plots.plot_decision_regions(sgd, X_train, y_train, class_names=iris.target_names, ax=ax[0])

is_setosa, settings = y_train == 0, {"max_iter": 15, "tol": None, "random_state": 0}
perceptron = Perceptron(**settings).fit(X_train, is_setosa)
plots.plot_history(perceptron, "errors", ax=ax[1]).set_title("Perceptron: setosa or not")
batches = {"full batch": None, "batches of 16": 16, "one row": 1}
adalines = {
    k: Adaline(batch_size=n, **settings).fit(X_train, is_setosa) for k, n in batches.items()
}
plots.plot_history(adalines, "loss", ax=ax[2]).set_title("Adaline")
with warnings.catch_warnings(action="ignore"):  # the larger rate is meant to diverge
    rates = {f"rate {r}": Adaline(eta0=r, **settings).fit(X_train, is_setosa) for r in (0.1, 1.5)}
plots.plot_history(rates, "loss", ax=ax[3]).set_title("A rate that is too large")
save("first_learners")
