"""PCA and discriminant analysis of the wine data, and t-SNE of handwritten digits."""

from gallery import SMALL, panels, save

from briskit import plots
from briskit.datasets import load_digits, load_wine
from briskit.decomposition import PCA
from briskit.discriminant_analysis import LinearDiscriminantAnalysis
from briskit.manifold import TSNE
from briskit.model_selection import train_test_split
from briskit.preprocessing import StandardScaler

X, y = load_wine(return_X_y=True, as_frame=True)
X, _, y, _ = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
X = StandardScaler().set_output(transform="pandas").fit_transform(X)
pca, lda = PCA().fit(X), LinearDiscriminantAnalysis().fit(X, y)
print("Variances of the first components:", pca.explained_variance_[:3])
print("Class means of the first column:", lda.means_[:, 0].round(4))

ax = panels(2, 2)
plots.plot_explained_variance(pca, ax=ax[0])
plots.plot_loadings(pca, ax=ax[1])
plots.plot_embedding(lda.transform(X), y, ax=ax[2]).set_title("LDA")
digits, labels = (part[: 200 if SMALL else None] for part in load_digits(return_X_y=True))
plots.plot_embedding(TSNE(random_state=0).fit_transform(digits), labels, ax=ax[3]).set_title(
    "t-SNE"
)
save("fewer_dimensions")
