"""Generators and encoders."""

from ctlib.models.backbones import build

__all__ = ["build"]
