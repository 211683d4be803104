model: ResNet-18
variant: training
