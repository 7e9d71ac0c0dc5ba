"""Distances between rows: exact, and without a distance matrix.

A distance is *defined* by `direct`: subtract in float64 and add up the columns in order. Faster
routes only rule rows out, and measure the rest that way, so every route finds the same
neighbours, bit for bit, with ties going to the lower row.

- `metric` turns a user's metric into a Minkowski power, on transformed rows if need be. Kernels
  work with *reduced* distances, which omit the final root.
- `tile` multiplies four queries by a strip of rows in registers; `tile_search` filters with it.
- `kd_tree` sorts rows into boxes; `tree_search` skips the far ones.
- `sparse` serves wide sparse matrices.
- `pairwise` gives blocks of distances and `search` gives neighbours. Each picks its route.
"""
