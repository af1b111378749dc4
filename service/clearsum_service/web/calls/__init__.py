"""What every route needs: who is calling, the body within its limits, and replies."""
