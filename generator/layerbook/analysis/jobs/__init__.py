"""The ranks of one recording, joined: who waits for whom, and what that costs."""
