model: DenseNet-121
framework: MXNet
batch_size: 32
