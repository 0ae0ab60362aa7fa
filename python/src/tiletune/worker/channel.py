"""What all the daemon's Python processes share: their socket, and how they report an error."""

import re
import socket
import traceback
from pathlib import Path

from tiletune.kernels.kernel import Unsupported

# The version of kernels/user/library.proto and server/worker/protocol.proto.
VERSION = 5

_DESCRIPTOR = 3
# A compiler's message can run to pages, and its cause is in its errors or at its end.
_LONGEST_MESSAGE = 1500
_COMPILERS_ERROR = re.compile(r"\berror: .*")
_OWN_FOLDERS = [
    Path(__file__).parents[1] / part for part in ("devices", "kernels", "triton", "worker")
]


def open_channel() -> socket.socket:
    channel = socket.socket(fileno=_DESCRIPTOR)
    # A child that kept the socket open would hide this process's death from the daemon.
    channel.set_inheritable(False)
    return channel


def describe(error: BaseException) -> str:
    """An exception's type and message, and the user's line that it came from."""
    if isinstance(error, Unsupported):
        return str(error)
    text = "".join(traceback.format_exception_only(error)).strip()
    if len(text) > _LONGEST_MESSAGE:
        # The daemon's search learns from the sizes in an overflow's message.
        errors = "\n".join(dict.fromkeys(_COMPILERS_ERROR.findall(text)))
        text = f"{type(error).__name__}: ...{errors[:_LONGEST_MESSAGE] or text[-_LONGEST_MESSAGE:]}"
    for frame in traceback.extract_tb(error.__traceback__):
        file = Path(frame.filename)
        if file.is_absolute() and file.parent not in _OWN_FOLDERS and "importlib" not in file.parts:
            text += f" ({file.name}:{frame.lineno})"
            break
    return text.encode(errors="replace").decode()
