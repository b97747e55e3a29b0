"""One module per notebook: its parameters, presets, plan and claims."""

__all__: list[str] = []
