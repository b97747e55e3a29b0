"""Where ``models/stylegan2.py`` finds ``full_precision``."""

from ctlib.transport.modes import full_precision

__all__ = ["full_precision"]
