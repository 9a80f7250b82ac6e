"""Arrow's values: the one exact cast, the one text parser, and the speller that it undoes.

Arrow's own casts wrap decimals around, read "0x10" as 16 and drop the date of a timestamp, all
without a word. So every conversion of users' data goes through `casting` or `parsing`.
"""
