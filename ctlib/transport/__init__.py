"""The loss and the navigators. Its public names are exported by ctlib."""
