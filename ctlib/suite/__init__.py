"""Experiments: their parameters, plans of runs, results and claims."""

__all__: list[str] = []
