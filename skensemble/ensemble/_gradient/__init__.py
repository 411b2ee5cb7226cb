"""Gradient boosting: one model, one loop and one stopper, over exact or histogram trees."""
