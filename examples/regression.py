"""Lines, curves and robust fits, then several regressors on house prices."""

import numpy as np
from gallery import SMALL, panels, save

from briskit import plots
from briskit.datasets import load_ames, load_diabetes
from briskit.ensemble import RandomForestRegressor
from briskit.linear_model import Lasso, LinearRegression, RANSACRegressor, Ridge
from briskit.metrics import mean_squared_error
from briskit.model_selection import train_test_split
from briskit.neighbors import KNeighborsRegressor
from briskit.pipeline import make_pipeline
from briskit.preprocessing import PolynomialFeatures, StandardScaler

pizza = LinearRegression().fit([[6], [8], [10], [14], [18]], [7, 9, 13, 17.5, 18])
print(f"A 12-inch pizza costs {pizza.predict([[12]])[0]:.2f}")
print(f"R² on other pizzas: {pizza.score([[8], [9], [11], [16], [12]], [11, 8.5, 15, 18, 11]):.4f}")

x = np.array([[258, 270, 294, 320, 342, 368, 396, 446, 480, 586]]).T
y = [236.4, 234.4, 252.8, 298.6, 314.2, 342.2, 360.8, 368.0, 391.2, 390.8]
curves = {
    name: make_pipeline(PolynomialFeatures(degree), LinearRegression()).fit(x, y)
    for name, degree in (("line", 1), ("quadratic", 2))
}
for name, curve in curves.items():
    print(f"Training MSE of the {name}: {mean_squared_error(y, curve.predict(x)):.3f}")
ax = panels(2, 3)
plots.plot_fit(curves, x, y, ax=ax[0])

if SMALL:
    table = load_diabetes(as_frame=True).frame[["bmi", "bp", "s5", "target"]]
else:
    columns = ["Gr Liv Area", "Overall Qual", "Total Bsmt SF", "Year Built", "SalePrice"]
    table = load_ames().frame[columns].dropna()
X, y = table.iloc[:, :-1], table.iloc[:, -1]
plots.plot_fit(RANSACRegressor(random_state=0).fit(X.iloc[:, :1], y), X.iloc[:, :1], y, ax=ax[1])
plots.plot_correlations(table, ax=ax[2])
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
for regressor in (Ridge(), Lasso(), KNeighborsRegressor(), RandomForestRegressor(random_state=0)):
    model = make_pipeline(StandardScaler(), regressor).fit(X_train, y_train)
    print(f"{type(regressor).__name__}: R² {model.score(X_test, y_test):.3f}")
plots.plot_predictions(y_test, model.predict(X_test), ax=ax[3])
plots.plot_residuals(y_test, model.predict(X_test), ax=ax[4])
plots.plot_distributions(table.iloc[:, -1:], ax=ax[5])
save("regression")
plots.plot_scatter_matrix(table)
save("scatter_matrix")
