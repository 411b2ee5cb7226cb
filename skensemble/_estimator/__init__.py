"""What all estimators share: base classes, parameters, parallelism and progress."""
