"""The ways of giving a model its inputs: JSON records, tensors and the page's form."""
