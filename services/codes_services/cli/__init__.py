"""The `codes` command. Heavy packages are imported by the commands that need them."""
