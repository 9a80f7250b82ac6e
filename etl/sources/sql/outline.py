"""Keep the user's own SQL, which may hold a salt or a key, out of what is shown and saved."""

from dataclasses import replace

from etl.databases.dialect import Dialect
from etl.databases.model import Page, Select
from etl.plan import Plan
from etl.sources.sql.layout import Layout, Request


def with_outlines(
    plan: Plan[Page], dialect: Dialect, request: Request, layout: Layout
) -> Plan[Page]:
    """Give each page its statement with `<query>` and `<where>` in place of the user's text."""
    rows = Select(
        "(<query>)" if request.query else layout.relation.sql,
        tuple(dialect.quote(column.name) for column in layout.columns),
        ("(<where>)", *layout.where[1:]) if request.where else layout.where,
    )
    pages = (replace(page, outline=dialect.render(page.of(rows))) for page in plan)
    return replace(plan, splits=tuple(pages))
