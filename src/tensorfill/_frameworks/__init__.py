"""What a framework needs beyond kernels: torch's compiler, its loaders and flex attention."""
