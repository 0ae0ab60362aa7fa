import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Access:
    """The files for TLS and the token. Each defaults to a variable, such as TILETUNE_TLS_CA."""

    tls_ca: str | os.PathLike[str] | None = None
    tls_cert: str | os.PathLike[str] | None = None
    tls_key: str | os.PathLike[str] | None = None
    token_file: str | os.PathLike[str] | None = None
