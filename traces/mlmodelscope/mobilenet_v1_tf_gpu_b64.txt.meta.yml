model: MobileNet v1 1.0, 128 px
framework: TensorFlow
batch_size: 64
device: GPU
