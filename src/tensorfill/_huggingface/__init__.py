"""What tensorfill has for transformers: collators, the model check, and the Trainer mixin."""
