"""Why a vote beats its voters, and bagging and boosting beside one tree."""

from gallery import panels, save

from briskit import plots
from briskit.datasets import load_iris, load_wine
from briskit.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    HistGradientBoostingClassifier,
    MajorityVoteClassifier,
    majority_error,
)
from briskit.linear_model import LogisticRegression
from briskit.model_selection import cross_val_score, train_test_split
from briskit.neighbors import KNeighborsClassifier
from briskit.pipeline import make_pipeline
from briskit.preprocessing import StandardScaler
from briskit.tree import DecisionTreeClassifier

print(f"11 voters, each wrong a quarter of the time, err {majority_error(11, 0.25):.3f}")

X, y = load_iris(return_X_y=True)
X, _, y, _ = train_test_split(X[50:, 1:3], y[50:], test_size=0.5, stratify=y[50:], random_state=1)
voters = {
    "logistic": make_pipeline(StandardScaler(), LogisticRegression(C=0.001)),
    "stump": DecisionTreeClassifier(max_depth=1, criterion="entropy", random_state=0),
    "neighbour": make_pipeline(StandardScaler(), KNeighborsClassifier(1)),
}
for name, model in (voters | {"vote": MajorityVoteClassifier(list(voters.values()))}).items():
    print(f"{name}: ROC AUC {cross_val_score(model, X, y, cv=10, scoring='roc_auc').mean():.2f}")

wine = load_wine(as_frame=True).frame.query("target > 0")
X, y = wine[["alcohol", "od280/od315_of_diluted_wines"]], wine["target"]
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=1)
tree = DecisionTreeClassifier(criterion="entropy", random_state=1)
models = {
    "One tree": tree,
    "500 bagged trees": BaggingClassifier(tree, n_estimators=500, random_state=1),
    "AdaBoost": AdaBoostClassifier(n_estimators=500, learning_rate=0.1, random_state=1),
    "Gradient boosting": HistGradientBoostingClassifier(min_samples_leaf=10, random_state=1),
}
ax = panels(2, 3)
plots.plot_ensemble_error(11, ax=ax[0])
for (name, model), panel in zip(models.items(), ax[1:], strict=False):
    title = f"{name}: accuracy {model.fit(X_train, y_train).score(X_test, y_test):.3f}"
    print(title)
    plots.plot_decision_regions(model, X_train, y_train, resolution=150, ax=panel).set_title(title)
ax[5].remove()
save("ensembles")
