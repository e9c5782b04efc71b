"""From files to uint8 images. Only `tensors` and `download` import torch."""
