"""The figures, by subject. Each module's `draw` yields those that its numbers allow."""
