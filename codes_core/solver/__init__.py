"""The compiled solver: from a system of reactions to C, and from that to a library to call."""
