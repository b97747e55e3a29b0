"""Plots and sliders."""

__all__: list[str] = []
