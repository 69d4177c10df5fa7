"""What the labels of a dataset say about its chemistry."""
