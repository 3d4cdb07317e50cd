"""The fast model, which both tasks share.

`night.py` and `polarization.py` hold the complete PyTorch modules, which are the reference. `features.py`,
`_numba_network.py` and `_kernels.py` are the CPU backend, which does not import PyTorch.
"""
