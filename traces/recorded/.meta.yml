device: Intel Xeon 2.0 GHz, one thread
