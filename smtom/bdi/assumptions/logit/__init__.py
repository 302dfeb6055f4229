"""The choice rule for real people: a nested logit on named features.

`rule` is the assumption. `menu` lists the places that a trip describes one by one, `features`
describes them, `crowd` holds the population's counts, and `odds` turns features into chances.
"""
