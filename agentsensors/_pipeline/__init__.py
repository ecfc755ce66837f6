"""Joins middleware, tools and one conversation's state.

A `Pipeline` checks an order of middleware. It opens a `Conversation`, which gives each middleware its
`Context` and keeps the ledger. A host sends calls through the conversation's `Dispatcher`.
"""
