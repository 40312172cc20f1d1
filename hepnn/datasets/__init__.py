"""All samples' selected rows: the cache, normalisation, splits, weights and batches."""
