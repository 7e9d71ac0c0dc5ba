"""What every estimator stands on: compilation, threads, vectors, randomness and checks."""
