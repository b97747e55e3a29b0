"""Routes to the values of ``plain.py`` in less time and memory. ``routes.py`` picks one."""
