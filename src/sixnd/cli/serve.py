from typing import Annotated

import typer

from sixnd.web.server import DEFAULT_HOST, DEFAULT_PORT, serve


def command(
    host: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS", help="Where to listen; 0.0.0.0 lets in other machines, with no login"
        ),
    ] = DEFAULT_HOST,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port")
    ] = DEFAULT_PORT,
    open_browser: Annotated[
        bool, typer.Option("--open", help="Open the page in a browser")
    ] = False,
) -> None:
    """The planner as a web page, with its API at /api and its description at /openapi.json."""
    serve(host, port, open_browser=open_browser)
