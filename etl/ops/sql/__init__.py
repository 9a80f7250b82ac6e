"""SQL that DuckDB evaluates inside a task.

`expression.parse` turns a user's text into an `Expression`, which names its `columns`.
`evaluation.compute` evaluates some over a table, and `evaluation.holds` a condition. Given no rows,
both check the expressions against the schema. `types` says what DuckDB is handed and gives back,
`tree` walks and rewrites parse trees, and `session.run` runs any other query.
"""
