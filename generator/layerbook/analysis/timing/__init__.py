"""When things happened in a trace: the budget of a step, and a replay that predicts what a change would buy."""
