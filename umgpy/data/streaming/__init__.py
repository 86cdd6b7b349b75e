"""Binding data that are never held whole.

sources   files and Dask frames, as chunks to fold over
tables    files that are read whole, with the types that they would have as one
chunks    one chunk through the ordinary binder
tallies   what a spline or polynomial needs of a column, added across chunks
columns   pieces of a column from several chunks, in one type
skeleton  a few real rows that stand for all
survey    what is kept of the chunks: the skeleton, and sums
passes    as many passes as it takes for the skeleton to settle the model
"""
