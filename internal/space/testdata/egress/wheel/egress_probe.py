"""Says that it was imported."""

print("installed")
