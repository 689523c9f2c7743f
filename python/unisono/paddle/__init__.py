"""Makes Unisono the backend of `paddle.distributed`. Import this before `paddle`."""

import atexit
import sys

from unisono.paddle._loading import import_paddle_with_plugin

__all__: list[str] = []

_plugin = import_paddle_with_plugin()

from unisono.paddle._process_group import complete_process_group  # noqa: E402
from unisono.paddle._static_graphs import complete_static_graphs  # noqa: E402

complete_process_group(_plugin)
complete_static_graphs()


@atexit.register
def _cancel_calls_after_uncaught_exception() -> None:
    # Otherwise the process would wait for calls that the other ranks may never answer.
    if hasattr(sys, "last_value") and not hasattr(sys, "ps1"):
        _plugin.unisono_paddle_cancel_unfinished_calls()
