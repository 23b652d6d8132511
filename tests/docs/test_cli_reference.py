from tests.docs import cli_reference


def test_every_command_option_and_argument_is_explained():
    commands = cli_reference.commands()
    silent = [name for name, command in commands.items() if not command.help]
    silent += [
        f"{name} {p.opts[0]}" for name, command in commands.items() for p in command.params if not p.help
    ]
    assert silent == []


def test_the_reference_is_current():
    assert cli_reference.PAGE.read_text() == cli_reference.render(), "run `make docs`"
