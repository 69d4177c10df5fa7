"""The REST service. It validates, stores and reads; it trains nothing."""
