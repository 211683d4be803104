model: CNN with a slow loader
device: AMD EPYC, one thread
notes: >-
  Recorded with docs/scripts/record_loader.py and PyTorch 2.13, on a shared virtual machine whose speed drifts.
  This is the first pair, recorded back to back, in which the layers ran within 10% of each other.
