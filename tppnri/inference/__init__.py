"""From events to a `Fit`: the posterior over graphs and the weights of the model."""
