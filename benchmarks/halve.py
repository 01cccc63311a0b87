"""`python -m benchmarks.halve MODEL OUT`: copy a model with its kernels in half precision, for shipping."""

import sys

from whatwhere.training.model_folder import read_config, read_tensors, save_tensors

if __name__ == "__main__":
    model, out = sys.argv[1:]
    tensors = {name: tensor.half() if tensor.ndim > 1 else tensor for name, tensor in read_tensors(model).items()}
    save_tensors(out, read_config(model), tensors)
