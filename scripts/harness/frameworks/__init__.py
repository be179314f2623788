"""scripts/test-frameworks: real clients, run unmodified on either driver."""
