"""The rest of Lingvo's recurrent cells and layers, and its loop."""
