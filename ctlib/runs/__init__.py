"""A run: its settings, identity, folder, log and status; and results, records and reports."""
