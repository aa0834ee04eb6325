"""What only files from Lingvo need. Faces hand its names on, and nothing else imports it."""
