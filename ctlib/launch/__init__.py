"""Starting work from the shell: notebooks, Slurm jobs and single runs."""

__all__: list[str] = []
