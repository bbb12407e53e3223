"""Sample statistics, and how far a model's lie from them."""
