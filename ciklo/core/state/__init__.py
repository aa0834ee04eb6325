"""Variables, and the context through which a step reads and changes them."""
