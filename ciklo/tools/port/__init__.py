"""`ciklo port`: moves files from Lingvo to Ciklo."""
