import pytest
from psycopg.conninfo import conninfo_to_dict

from history import settings
from history.cli import config
from history.cli.app import build


@pytest.fixture
def settings_file(tmp_path):
    def write(text):
        (tmp_path / "settings.toml").write_text(text)
        return str(tmp_path / "settings.toml")

    return write


def parse(*args):
    """The values that a command would be called with."""
    root = build()
    context = root.make_context("yk-history", [args[0]])
    return root.commands[args[0]].make_context(args[0], list(args[1:]), parent=context).params


def test_flag_beats_variable_beats_inner_table_beats_outer_beats_top(call_cli, settings_file):
    def chosen(text, *flags, env=None):
        return call_cli("db", "url", "--config", settings_file(text), *flags, env=env).ok().stdout.strip()

    top = 'database = "postgresql:///top"\n'
    outer = top + '[db]\ndatabase = "postgresql:///outer"\n'
    inner = outer + '[db.url]\ndatabase = "postgresql:///inner"\n'
    variable = {"YKH_DATABASE_URL": "postgresql:///variable"}
    assert chosen(top + '[db.upgrade]\ndatabase = "postgresql:///other"') == "postgresql:///top"
    assert chosen(outer) == "postgresql:///outer"
    assert chosen(inner) == "postgresql:///inner"
    assert chosen(inner, env=variable) == "postgresql:///variable"
    assert chosen(inner, "--database", "postgres:///flag", env=variable) == "postgresql:///flag"


def test_the_file_is_found_by_variable_or_in_the_config_folder(
    call_cli, settings_file, tmp_path, monkeypatch
):
    named = settings_file('database = "postgresql:///named"')
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    settings.default_config_file().parent.mkdir(parents=True)
    settings.default_config_file().write_text('database = "postgresql:///usual"')
    assert call_cli("db", "url", env={"YKH_CONFIG": named}).stdout == "postgresql:///named\n"
    assert call_cli("db", "url", env={"YKH_CONFIG": ""}).stdout == "postgresql:///usual\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('databse = "x"', "did you mean 'database'"),
        ('[db.stop]\ndatabase = "x"', "unknown key 'database' in [db.stop]"),
        ("[nonsense]", "unknown table 'nonsense'"),
        ('database = ["a", "b"]', "one value, not a list"),
        ("database = ", "not valid TOML"),
    ],
)
def test_a_bad_file_names_the_cause(call_cli, settings_file, text, cause):
    file = settings_file(text)
    message = call_cli("db", "url", "--config", file).error()
    assert cause in message
    assert file in message


def test_a_named_file_must_exist(call_cli, tmp_path):
    assert "No such file" in call_cli("db", "url", "--config", tmp_path / "absent.toml").error()


def test_every_option_has_its_variable():
    variables = {
        (key, option.envvar)
        for _, command in config.leaves(build())
        for key, option in config.options(command).items()
    }
    odd = {(key, name) for key, name in variables if name != "YKH_" + key.upper().replace("-", "_")}
    assert odd == {("database", "YKH_DATABASE_URL")}


def test_lists_numbers_switches_and_dates_come_from_the_file(settings_file):
    file = settings_file(
        'from = 2026-03-01\n[serve]\nport = 9000\nno_auth = true\nscheduler = ["a=http://a", "b=http://b"]'
    )
    values = list(parse("serve", "--config", file).values())
    assert 9000 in values
    assert any(value is True for value in values)
    assert ["a=http://a", "b=http://b"] in [
        list(value) for value in values if isinstance(value, list | tuple)
    ]
    assert "2026-03-01" in parse("usage", "--config", file).values()


def test_uhs_names_the_database_when_nothing_else_does(call_cli, postgres, new_database):
    url = new_database(migrated=False)
    uhs = {f"UHS_DB_{key.upper()}": value for key, value in conninfo_to_dict(url).items()}
    call_cli("db", "upgrade", env=uhs).ok()
    assert conninfo_to_dict(call_cli("db", "url", env=uhs).stdout.strip())["dbname"] == uhs["UHS_DB_DBNAME"]
    assert (
        call_cli("db", "url", env=uhs | {"YKH_DATABASE_URL": "postgresql:///ours"}).stdout
        == "postgresql:///ours\n"
    )


def test_a_uhs_password_may_hold_anything(monkeypatch):
    monkeypatch.setenv("UHS_DB_HOST", "db")
    monkeypatch.setenv("UHS_DB_PASSWORD", "p@ss /:?&=+%é")
    assert conninfo_to_dict(settings.uhs_database_url()) == {"host": "db", "password": "p@ss /:?&=+%é"}


@pytest.mark.parametrize(
    ("variables", "url"),
    [
        ({}, None),
        ({"HOST": "yunikorn"}, "http://yunikorn:9080"),
        ({"HOST": "::1", "PORT": "443", "SECURE": "true"}, "https://[::1]:443"),
    ],
)
def test_uhs_names_the_scheduler(monkeypatch, variables, url):
    for name, value in variables.items():
        monkeypatch.setenv(f"UHS_YUNIKORN_{name}", value)
    assert settings.uhs_scheduler_url() == url
