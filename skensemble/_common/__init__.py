"""What all estimators share: parameters, input, parallelism and scikit-learn compatibility."""
