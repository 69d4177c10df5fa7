"""From a traced step to C: `tracing` gives a `graph`, which `kernels` and `source` write out."""
