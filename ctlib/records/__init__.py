"""What a study leaves behind: ``results.json``, recorded runs, and tables of them."""

__all__: list[str] = []
