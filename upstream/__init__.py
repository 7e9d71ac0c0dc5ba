"""scikit-learn's own tests, run on briskit's classes."""
