"""The client of the REST API, for the command line and for notebooks."""

from codes_services.client.rest import ACTIVE, Client, Json, is_path

__all__ = ["ACTIVE", "Client", "Json", "is_path"]
