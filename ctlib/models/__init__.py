"""Generators and encoders."""

from ctlib.models.backbones import Backbone, build
from ctlib.models.mlp import Generator

__all__ = ["Backbone", "Generator", "build"]
