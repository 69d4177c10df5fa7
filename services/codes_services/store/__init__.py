"""The database and the artifact folder: all that outlives a process."""
