"""Toy distributions, and points and images from files."""

from ctlib.data.images import Images, load_images
from ctlib.data.toy import Mixture, toy_mixture, toy_points

__all__ = ["Images", "Mixture", "load_images", "toy_mixture", "toy_points"]
