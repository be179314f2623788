"""The runner of abi-tests/; its README describes the conventions."""
