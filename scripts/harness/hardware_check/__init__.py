"""The hardware check: `pack` makes a bundle here, and `perform` runs it on the GPU machine."""
