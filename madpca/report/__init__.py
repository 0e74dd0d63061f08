"""A model for people to look at: charts, an HTML page, and its display in a notebook.

`figures` picks the numbers, `preview` reads rows of a source, and `specs` and `arrows` say how to draw them.
`charts`, `page` and `templates` put those together. Only `charts` and `page` load the plotting libraries.
"""
