"""What every package needs: errors, hashing, safe files, progress and names. Nothing here loads torch."""
