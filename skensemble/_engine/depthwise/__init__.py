"""The exact grower: a batch of trees, one depth at a time."""
