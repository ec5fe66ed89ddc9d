"""These modules import torch, so each is loaded only when a call needs it."""
