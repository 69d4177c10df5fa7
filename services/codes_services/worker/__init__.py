"""Ray nodes and the actors on them. They hold no credentials of ours and no state."""

from codes_services.garbage import collect_garbage_rarely

# Ray starts a slot's process, and this is the only code of ours that it runs before torch loads.
collect_garbage_rarely()
