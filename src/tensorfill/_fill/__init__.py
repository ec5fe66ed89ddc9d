"""The calls that make a constant tensor, or fill all or part of one."""
