# Custom batch sampling: each batch holds crops of one size.
batching: cbs
