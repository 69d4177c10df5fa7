"""What a worker is asked to do, and what it gives back."""
