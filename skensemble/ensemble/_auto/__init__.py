"""An untuned blend of boosters, a forest and smooth models, all fitted on the same folds."""
