"""One module for each language's stack traces, which several runners print. Text in, frames out."""
