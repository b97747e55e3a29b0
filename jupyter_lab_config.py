"""For ``make lab``: a notebook with a ``.py`` twin is saved as it is tracked, with no outputs."""

from typing import Any


def keep_sources_only(model: dict[str, Any], **_where: Any) -> None:
    notebook = model.get("content") if model["type"] == "notebook" else None
    if notebook and "formats" in notebook["metadata"].get("jupytext", {}):
        notebook["metadata"].pop("language_info", None)
        for cell in notebook["cells"]:
            if cell["cell_type"] == "code":
                cell["outputs"], cell["execution_count"] = [], None


get_config().ContentsManager.pre_save_hook = keep_sources_only  # noqa: F821
