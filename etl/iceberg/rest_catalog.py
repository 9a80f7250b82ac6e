"""PyIceberg's REST catalog, which by itself would wait for ever for a server that is stuck."""

import functools
from typing import Any

from pyiceberg.catalog.rest import RestCatalog

_CONNECT_SECONDS, _ANSWER_SECONDS = 10, 600


class TimedRestCatalog(RestCatalog):
    def _create_session(self) -> Any:
        session, timeout = super()._create_session(), (_CONNECT_SECONDS, _ANSWER_SECONDS)
        vars(session)["request"] = functools.partial(session.request, timeout=timeout)
        return session
