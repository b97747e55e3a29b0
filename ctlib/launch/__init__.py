"""Starting work from the shell: notebooks, Slurm jobs and single runs."""
