"""The running system: store, coordinator, workers, controller, dashboard and command line."""
