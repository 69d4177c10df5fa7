"""Ray nodes and the actors on them. They hold no credentials of ours and no state."""
