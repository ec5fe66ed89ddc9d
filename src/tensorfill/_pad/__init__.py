"""`pad`, which puts a border around one tensor."""
