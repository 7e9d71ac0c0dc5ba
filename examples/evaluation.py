"""Tune a pipeline on the breast-cancer data, then judge it on rows that tuning never saw."""

from gallery import panels, save

from briskit import plots
from briskit.datasets import load_breast_cancer
from briskit.linear_model import LogisticRegression
from briskit.model_selection import GridSearchCV, learning_curve, train_test_split, validation_curve
from briskit.pipeline import make_pipeline
from briskit.preprocessing import StandardScaler

data = load_breast_cancer()
X, y = data.data, data.target_names[data.target]
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=1)
model = make_pipeline(StandardScaler(), LogisticRegression())
name, values = "logisticregression__C", [0.001, 0.01, 0.1, 1, 10, 100]
search = GridSearchCV(model, {name: values}, cv=10).fit(X_train, y_train)
print(f"{search.best_params_}: cross-validated accuracy {search.best_score_:.3f}")
print(f"Held-out accuracy {search.score(X_test, y_test):.3f}")

ax = panels(2, 3)
plots.plot_learning_curve(*learning_curve(model, X_train, y_train), ax=ax[0])
scores = validation_curve(model, X_train, y_train, param_name=name, param_range=values)
plots.plot_validation_curve(values, *scores, parameter="C", ax=ax[1])
plots.plot_confusion_matrix(y_test, search.predict(X_test), ax=ax[2])
probabilities = search.predict_proba(X_test)
plots.plot_roc(y_test, probabilities, ax=ax[3])
plots.plot_precision_recall(y_test, probabilities, ax=ax[4])
plots.plot_calibration(y_test, probabilities, ax=ax[5])
save("evaluation")
