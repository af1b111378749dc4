"""The HTTP routes. They sit ahead of BentoML's middleware, which costs more than a prediction."""
