"""The subcommands of ``ctlib.cli``. Each imports torch only once it runs."""
