"""The host side of the input: reading, padding and prefetching batches."""
