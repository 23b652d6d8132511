"""Throwaway databases on one real server."""

import uuid
from urllib.parse import parse_qsl, urlencode

import psycopg

from history.db.connect import open_engine
from tests.support.cli import run_cli


def with_parameters(url, **parameters):
    """The URL with another `dbname`, `user` and so on: in libpq, the query beats the rest."""
    base, _, query = url.partition("?")
    if "dbname" in parameters:
        scheme, _, rest = base.partition("://")
        base = f"{scheme}://{rest.partition('/')[0]}/{parameters.pop('dbname')}"
    query = urlencode(dict(parse_qsl(query)) | parameters, safe="/")
    return f"{base}?{query}" if query else base


class Server:
    def __init__(self, url, *, distribute=False):
        self.url = url
        self.distribute = distribute
        self._template = None
        self._names = {}

    def execute(self, statement):
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(statement)

    def create(self, *, migrated=True, options="TEMPLATE template0 ENCODING 'UTF8'"):
        """The URL of a new database."""
        if not migrated:
            return self._create(options)
        if self.distribute:
            # Citus keeps a daemon connected to each of its databases, so none can be a template.
            url = self._create(options)
            run_cli("db", "distribute", "--database", url).ok()
            return url
        if self._template is None:
            self._template = self._create(options)
            open_engine(self._template).dispose()
        return self.copy(self._template)

    def copy(self, url):
        """A copy of a database that nobody is connected to. Not on Citus."""
        return self._create(f"TEMPLATE {self._names[url]}")

    def drop(self, url):
        self.execute(f"DROP DATABASE IF EXISTS {self._names.pop(url)} WITH (FORCE)")

    def drop_all(self):
        for url in list(self._names):
            self.drop(url)

    def _create(self, options):
        name = f"ykh_test_{uuid.uuid4().hex[:16]}"
        self.execute(f"CREATE DATABASE {name} {options}")
        url = with_parameters(self.url, dbname=name)
        self._names[url] = name
        return url
