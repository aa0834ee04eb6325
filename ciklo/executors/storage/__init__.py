"""The log directory, reached only through `tf.io.gfile`."""
