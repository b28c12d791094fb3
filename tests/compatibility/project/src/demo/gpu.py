raise RuntimeError("there is no GPU")
