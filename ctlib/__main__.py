from ctlib.cli import app

app(prog_name="ctlib")
