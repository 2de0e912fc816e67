"""The commands. Every module here is found by itself, and imports heavy code only as it runs.

A module lists its commands in COMMANDS and names their SECTION of `--help`. Its REMEDIES, if it has
any, turn an error's remedy into the command that cures it, with `{}` for the remedy's words.
"""
