from tests.databases.conftest import db, mariadb, mysql8, postgres, postgres18, sqlite  # noqa: F401
