model: GoogLeNet (to its first auxiliary head)
framework: TensorFlow
batch_size: 1
device: CPU
