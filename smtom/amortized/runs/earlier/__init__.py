"""All that only opens runs of earlier formats. Nothing here is trained.

| Format | Differs from the next in | Opened by |
|---|---|---|
| 1 | no digests, and version 1 of the `online` recipe | `first_world`, `first_recipe` |
| 2 | the names of the goal head's weights; a tuned run's own predictor | `weights`, `precedents` |
"""
