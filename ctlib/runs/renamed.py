"""Names that methods on images had in earlier releases, and that stored files still hold."""

import re
from collections.abc import Collection

from ctlib.errors import UserError

FORMER = {"ct": "adversarial_ct", "debiased_ct": "gan_debiased_ct"}
FORMER |= {"gan": "dcgan", "hinge": "sngan", "mmd_gan": "mmd"}
# Those that took the names in their parameter `methods`. A user's own study chooses its own.
EXPERIMENTS = ("debiased_images", "encoders", "natural_images", "stacked_mnist")


def renamed(names: str) -> str:
    """Today's names for a list such as ``dcgan,ct``."""
    return re.sub(r"\w+", lambda name: FORMER.get(name[0], name[0]), names)


def refuse_former(name: str, offered: Collection[str]) -> None:
    if name not in offered and FORMER.get(name) in offered:
        raise UserError(f"on images, {name} is now called {FORMER[name]}: use that name")
