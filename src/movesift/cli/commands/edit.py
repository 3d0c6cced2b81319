"""`movesift edit`."""

import time
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from movesift.cli.console import print_result, show_progress


def edit_result(
    result: Path,
    /,
    *,
    port: int = 8080,
    browser: Annotated[bool, Parameter(negative="--no-browser")] = True,
    input: Path | None = None,
) -> None:
    """View and correct a result in the browser. Ctrl-C saves and exits.

    Args:
        result: A result directory of segment or bodies.
        port: The port on the loopback interface. By default the first free one from 8080.
        browser: Open the page in the default browser.
        input: The current path of the result's input, if it has moved.
    """
    from movesift.editor.serving import serve_editor

    with serve_editor(result, port=port, input=input) as page:
        with suppress(KeyboardInterrupt):
            print_result(f"The editor is at {page.viewer.server.url}. Ctrl-C saves and stops it.")
            if browser:
                webbrowser.open(page.viewer.server.url)
            while True:
                time.sleep(3600)
        page.viewer.close()
        if page.has_unsaved_edits:
            with show_progress() as progress:
                page.save_edits(progress)
            print_result(f"Saved the edits to {result}.")
