model: Inception v1
framework: TensorFlow
batch_size: 128
device: V100 SXM2
latency_us: 53350
