model: ResNet-101 v1
framework: MXNet
batch_size: 1
