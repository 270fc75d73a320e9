# The same ViT, with every tumour in a crop of 96 mm.
crop_sizes: [96]
size_thresholds: []
