"""Puts the experiments of the table of contents into the wheel, for ``ctlib reproduce``."""

import re
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Notebooks(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version != "editable":
            contents = Path(self.root, "_toc.yml").read_text("utf-8")
            found = re.findall(r"file: (\w+_experiments/\w+)", contents)
            for name in ["_toc.yml", *(f"{path}.ipynb" for path in found)]:
                build_data["force_include"][name] = f"ctlib/notebooks/{name}"
