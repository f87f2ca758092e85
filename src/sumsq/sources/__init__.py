"""Where rows come from: arrays, frames, files and Dask, all as batches of columns."""
