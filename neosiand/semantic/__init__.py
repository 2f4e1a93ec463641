"""Search by meaning. Only `worker`, `encoder` and `comparing` load the `semantic` extra, in processes of their own."""
