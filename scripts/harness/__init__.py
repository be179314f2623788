"""The Python behind abi-tests/run, benchmarks/run, run-samples and the hardware check.

It uses only the standard library of Python 3.9, because it also runs on GPU machines where
nothing can be installed.
"""
