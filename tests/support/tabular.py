"""Rows as the text of a table."""

import csv
import io


def as_csv(rows, separator=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, [*{key: 0 for row in rows for key in row}], delimiter=separator)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
