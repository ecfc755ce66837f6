"""Cuts text by what it means.

A result's text comes in, with what is known of its `Source`. `Cutter` gives back the fullest form that fits
a limit: an outline of a source file, a share for each file of a search or a diff, valid JSON, or a log's ends
and its trouble. `repeats` finds the lines that a model has had before. Nothing here keeps any state.
"""
