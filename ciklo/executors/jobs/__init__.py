"""The roles of the trainer binary, and what watches over them."""
