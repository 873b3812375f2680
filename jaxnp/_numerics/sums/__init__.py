"""The kernel-sum engine: for each query point, sums over rows of a function of their offset.

`exact` visits every row. The other routes replace the rows of each small cell by a few nodes with
the same low moments (`lattice`), which changes no sum of a smooth function: `windows` gives each
query the nodes near it, and `grid` convolves once for many queries. `tree` does the
like for kernels that are polynomials in pieces, and `nearest` serves sparse or tied data.
"""
