"""The architectures. Each is one file: its network, configuration and search space."""
