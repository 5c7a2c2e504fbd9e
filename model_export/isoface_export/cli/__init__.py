"""The offline subcommands that train and export models. `isoface --help` reads these summaries.

corrector: train the network that corrects the geometry of texture maps
dataset: build a training set of texture maps from one directory per person
export: write a pack in FP32, FP16 or INT8, or wrap your own embedder
shape-model: build the 3D face model from images
train: train a network on texture maps, and write it as a pack
"""
