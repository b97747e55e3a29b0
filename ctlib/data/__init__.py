"""Toy distributions, and points from files."""

from ctlib.data.toy import Mixture, toy_mixture, toy_points

__all__ = ["Mixture", "toy_mixture", "toy_points"]
