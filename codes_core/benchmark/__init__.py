"""The paper's evaluation: which models it trains, for how long, and the jobs that follow."""
