"""What stands for GShard and GPipe in files from Lingvo."""
