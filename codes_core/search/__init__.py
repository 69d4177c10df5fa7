"""Search spaces, plans, samplers, pruning and Pareto fronts."""
