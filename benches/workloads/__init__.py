"""What every contender must produce, and the checks that it did."""
