"""Ensembles whose members each see a bag of the rows: forests, bagging and isolation forests."""
