"""The error for problems that the user can fix."""


class UserError(ValueError):
    """One line that names a cause and its fix."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback, which would bury the line.
        return [f"Error: {self}"]
