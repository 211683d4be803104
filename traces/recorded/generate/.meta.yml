model: DistilGPT2 generating
device: AMD EPYC, one thread
notes: Eight tokens from a prompt of 64. Recorded with docs/scripts/record_generate.py, PyTorch 2.13 and Transformers 5.27.
