"""What `LoopBreaker` and `VerifyGate` remember of a conversation's calls, edits and test runs."""
