"""Generators and encoders."""

__all__: list[str] = []
