notes: Recorded with docs/scripts/record_pytorch.py and PyTorch 2.13, with random weights, on a shared virtual machine.
