"""The middleware that follow the agent's progress: `LoopBreaker`, `VerifyGate`, `Recap` and `ProjectMemory`.

What was edited and which tests fail comes from `_pipeline.history`. `attempts` serves `LoopBreaker`.
"""
