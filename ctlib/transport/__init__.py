"""The loss and the navigators. Its public names are exported by ctlib."""

__all__: list[str] = []
