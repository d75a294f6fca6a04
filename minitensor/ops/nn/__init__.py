"""The ops of neural networks. Users meet them in `nn.functional`."""
