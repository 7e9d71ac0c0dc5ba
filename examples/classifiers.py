"""Five classifiers on two iris columns, and the diagram of a tree."""

from gallery import panels, save

from briskit import plots
from briskit.datasets import load_iris
from briskit.ensemble import RandomForestClassifier
from briskit.linear_model import LogisticRegression
from briskit.model_selection import train_test_split
from briskit.neighbors import KNeighborsClassifier
from briskit.svm import SVC, LinearSVC
from briskit.tree import DecisionTreeClassifier

iris = load_iris(as_frame=True)
X, y, names = iris.data.iloc[:, 2:], iris.target, iris.target_names
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=1)
models = [
    LogisticRegression(C=100),
    LinearSVC(),
    SVC(gamma=2),
    RandomForestClassifier(random_state=0),
    KNeighborsClassifier(),
]
ax = panels(2, 3)
for model, panel in zip(models, ax, strict=False):
    title = f"{type(model).__name__}: {model.fit(X_train, y_train).score(X_test, y_test):.3f}"
    print(title)
    plots.plot_decision_regions(model, X, y, class_names=names, ax=panel).set_title(title)
tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(X_train, y_train)
plots.plot_tree(tree, class_names=list(names), filled=True, impurity=False, fontsize=8, ax=ax[5])
save("classifiers")
