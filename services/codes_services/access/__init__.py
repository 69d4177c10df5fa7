"""What stands before the controller and the dashboard: the token, and signing in."""
