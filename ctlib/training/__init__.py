"""The one training loop, its specifications and its checkpoints."""

__all__: list[str] = []
