"""The query parameters that questions share.

A field has the name of the query layer's keyword, and as its alias the name in the URL.
"""

from collections.abc import Iterable
from datetime import tzinfo
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, model_validator
from starlette.convertors import PathConvertor, register_url_convertor

from history.errors import BadInputError
from history.queries.identity import KINDS
from history.times import parse_time, parse_zone

TIME_FORMS = "RFC 3339, a date, epoch seconds to nanoseconds, `7d`, `yesterday` or `last-month`"

_TIMES = {"from_": "from_ns", "to": "to_ns", "at": "at_ns"}


class _Name(PathConvertor):
    """`{id:name}` in a route's path takes any text, slashes and line breaks too."""

    regex = "(?s:.+)"


register_url_convertor("name", _Name())


def parse_moment(name: str, text: str | None, zone: tzinfo) -> int | None:
    """The instant in the parameter of this name, if it was given."""
    if not text:
        return None
    try:
        return parse_time(text, zone=zone)
    except BadInputError as error:
        hint = " (in a URL, write + as %2B)" if " " in text else ""
        raise BadInputError(f"`{name}`: {error}{hint}") from None


def repeatable(alias: str, description: str) -> Any:
    return Field(default_factory=list, alias=alias, description=f"{description} Repeat it for several.")


def sorting(default: str, choices: Iterable[str]) -> Any:
    return Field(default, description=f"The order: {words(choices)}. A minus sign in front reverses it.")


def words(choices: Iterable[str]) -> str:
    return ", ".join(f"`{choice}`" for choice in choices)


class Parameters(BaseModel):
    cluster: str | None = Field(None, description="Only this cluster. By default, all.")

    @model_validator(mode="before")
    @classmethod
    def _drop_empty(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A form sends its empty fields too."""
        return {
            name: [item for item in value if item != ""] if isinstance(value, list) else value
            for name, value in given.items()
            if value != ""
        }


class Question(Parameters):
    format: Literal["json", "csv"] | None = Field(
        None, description="By default JSON, or CSV for `Accept: text/csv`."
    )

    def keywords(self) -> dict[str, Any]:
        """The arguments of the question in the query layer."""
        given = self.model_dump(exclude={"format"})
        zone = parse_zone(given.pop("tz", None))
        for name, keyword in _TIMES.items():
            if name in given:
                given[keyword] = parse_moment(name.rstrip("_"), given.pop(name), zone)
        return given | ({"zone": zone} if "step" in given else {})


class Zoned(Question):
    tz: str = Field("UTC", description="The time zone of dates and periods: `Europe/London`, `-08:00`.")


class AtMoment(Zoned):
    at: str | None = Field(None, description=f"Answer as of this moment: {TIME_FORMS}.")


class InWindow(Zoned):
    from_: str | None = Field(None, alias="from", description=f"The start of the window: {TIME_FORMS}.")
    to: str | None = Field(None, description="The end of the window, which it leaves out.")


class InPeriods(InWindow):
    step: str | None = Field(None, description="Cut the window into periods: `15m`, `hour`, `day`, `month`.")


class Paged(Question):
    limit: int | None = Field(
        None, ge=1, description="The most rows on this page. By default 100 in JSON, and all in CSV."
    )
    after: str | None = Field(None, description="The `next` of the page before.")


Partition = Annotated[str | None, Field(description="Only this partition, by name or id.")]
Kind = Annotated[str | None, Field(description=f"What the name belongs to: {words(KINDS)}.")]
