"""What a back end is, who owns each type of tensor, and whose kernels run a call."""
