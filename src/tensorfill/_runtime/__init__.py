"""The process's threads, memory limits and forks."""
