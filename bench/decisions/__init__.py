"""How good the planner's decisions are, against measured times."""
