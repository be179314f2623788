"""Checks of what the driver sends to the GPU: against NVIDIA's driver, and with parts left out."""
