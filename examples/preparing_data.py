"""Fill gaps, scale, and find out which of the wine data's columns matter."""

import numpy as np
from gallery import panels, save

from briskit import plots
from briskit.datasets import load_wine
from briskit.ensemble import RandomForestClassifier
from briskit.feature_selection import SequentialFeatureSelector
from briskit.impute import KNNImputer
from briskit.linear_model import logistic_path
from briskit.model_selection import train_test_split
from briskit.neighbors import KNeighborsClassifier
from briskit.pipeline import make_pipeline
from briskit.preprocessing import StandardScaler

X, y = load_wine(return_X_y=True, as_frame=True)
X = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)  # knock out some values
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
prepare = make_pipeline(StandardScaler(), KNNImputer()).set_output(transform="pandas")
X_train, X_test = prepare.fit_transform(X_train), prepare.transform(X_test)

knn = KNeighborsClassifier()
print(f"All 13 columns: accuracy {knn.fit(X_train, y_train).score(X_test, y_test):.3f}")
selector = SequentialFeatureSelector(knn, n_features_to_select=1, direction="backward")
columns = X.columns[list(selector.fit(X_train, y_train).subsets_[-4])]
score = knn.fit(X_train[columns], y_train).score(X_test[columns], y_test)
print(f"Only {', '.join(columns)}: {score:.3f}")

ax = panels(1, 3)
plots.plot_importances(RandomForestClassifier(random_state=0).fit(X_train, y_train), ax=ax[0])
Cs, coefficients, _ = logistic_path(X_train, y_train == 1, Cs=np.logspace(-2, 2, 30))
plots.plot_coefficient_path(Cs, coefficients, X.columns, parameter="C", ax=ax[1])
plots.plot_feature_selection(selector, ax=ax[2])
save("preparing_data")
