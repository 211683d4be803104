model: CNN on two ranks
device: AMD EPYC, one thread a rank
notes: Data-parallel training over gloo. Recorded with docs/scripts/record_job.py and PyTorch 2.13, on one machine.
