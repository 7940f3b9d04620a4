"""The backend of torch.compile, against eager PyTorch and Inductor."""
